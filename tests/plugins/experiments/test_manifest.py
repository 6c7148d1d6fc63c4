import copy
import json

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evx.core import EvxError
from evx.plugins.experiments.manifest import read_manifest
from evx.plugins.experiments.review import review


def with_value(manifest, place, value):
    changed = inner = copy.deepcopy(manifest)
    *parents, last = place.split(".")
    for key in parents:
        inner = inner.setdefault(key, {})
    inner.pop(last) if value is ... else inner.update({last: value})
    return changed


def complaint(study, content, name="manifest.json"):
    study.write({name: content if isinstance(content, str | bytes) else json.dumps(content)})
    with pytest.raises(EvxError) as raised:
        review(read_manifest(study.folder / name), study.folder / name)
    assert str(study.folder / name) in raised.value.message
    return raised.value.message


@pytest.mark.parametrize(
    ("place", "value", "said"),
    [
        ("repetitons", 3, 'repetitons is not a known key. Did you mean "repetitions"?'),
        ("limits.timeout_seconds", 3, 'limits.timeout_seconds is not a known key. Did you mean "timeoutSeconds"?'),
        ("variants.canddate", {}, 'variants.canddate is not a known key. Did you mean "candidate"?'),
        ("agent.harness", "codx", 'agent.harness cannot be "codx". Did you mean "codex"?'),
        ("execution.kind", "confnied", 'execution.kind cannot be "confnied". Did you mean "confined"?'),
        ("execution", {"kind": "confined", "host": []}, 'execution.host is not a known key. Did you mean "hosts"?'),
        ("execution", {"kind": "local", "hosts": []}, "execution.hosts is not a known key"),
        ("execution", {"knd": "local"}, 'execution.knd is not a known key. Did you mean "kind"?'),
        ("design", "fixd", 'Did you mean "fixed"?'),
        ("schema", "evx.experiment/v2", "evx.experiment/v2"),
        ("task.prompt", ..., "task.prompt is missing"),
        ("task.prompt", " \n", "task.prompt must not be empty"),
        ("repetitions", 1, "repetitions must be from 2 to 10,000, not 1"),
        ("repetitions", 10_001, "repetitions must be from 2 to 10,000"),
        ("repetitions", 2.5, "repetitions must be a whole number"),
        ("seed", True, "seed must be a whole number, not true"),
        ("limits.timeoutSeconds", float("nan"), "limits.timeoutSeconds must be from"),
        ("agent.write", "no", "agent.write must be true or false"),
        ("agent.argv", "sh agent.sh", "agent.argv must be a list"),
        ("agent.argv", ["sh", 3], "agent.argv[1] must be text"),
        ("agent.argv", ["sh", "a\0"], "agent.argv[1] must be text without NUL"),
        ("agent.argv", ..., "agent.argv is missing"),
        ("agent.argv", ["uv", "run", "-q", "agent.sh"], 'write "{root}/agent.sh"'),
        ("agent.argv", ["sh", "{root}/agnt.sh"], 'Did you mean "agent.sh"?'),
        ("agent.argv", ["{root}/agent.sh"], "not executable"),
        ("agent.env", ["KEY=hunter2"], "agent.env[0] must be the name of a variable"),
        ("agent.baseUrl", "http://localhost:1", "agent.baseUrl has no effect on a command"),
        ("agent", {"harness": "claude", "effort": "huge"}, 'agent.effort cannot be "huge"'),
        ("agent", {"harness": "pi", "model": "m1"}, "agent.model must be provider/model"),
        ("verifier.argv", ["sh", "verfy.sh"], 'Did you mean "verify.sh"?'),
        ("verifier.argv", [], "verifier.argv must not be empty"),
        ("variants.candidate.overlay", "Candidate", 'Did you mean "candidate"?'),
        ("task.workspace", ".", "task.workspace holds the manifest"),
        ("execution", {"kind": "confined", "paths": ["candidate"]}, "execution.paths[0] holds variants.candidate"),
    ],
)
def test_a_wrong_manifest_names_the_key_and_the_nearest_name(study, place, value, said):
    message = complaint(study, with_value(study.manifest, place, value))

    assert said in message and "hunter2" not in message


BOMB = "a: &a [x, x, x, x]\n" + "".join(
    f"{'a' * n}: &{'a' * n} [{f'*{chr(97) * (n - 1)}, ' * 9}]\n" for n in range(2, 12)
)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("m.json", '{"seed": 1,\n "name" 2}', "line 2, column 9"),
        ("m.json", '{"seed": 1, "seed": 2}', '"seed" appears twice'),
        ("m.json", "[" * 100_000, "nested deeper"),
        ("m.json", "[]", "must be a mapping"),
        ("m.json", b'{"name": "caf\xe9"}', "utf-8"),
        ("m.yaml", "", "must be a mapping, not empty"),
        ("m.yaml", "seed: 1\nseed: 2", "line 2"),
        ("m.yaml", "task:\n\tprompt: x", "line 2"),
        ("m.yaml", "[" * 100_000, "depth"),
        ("m.yaml", "a: &a [*a]", "nested deeper"),
        ("m.yaml", BOMB, "over 1,000,000 values"),
        ("m.yaml", "a: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_names_the_cause(study, name, content, said):
    assert said in complaint(study, content, name)


def test_a_manifest_means_the_same_however_it_was_saved(study):
    clean = read_manifest(study.save(name="2027-01-02"))
    text = json.dumps(study.manifest, indent=2).replace("\n", "\r\n")
    yaml = "# Saved by hand\r\n" + "\r\n\r\n".join(
        f"{key}: {json.dumps(value)}" for key, value in study.manifest.items()
    )
    saved = {"a.JSON": text.encode("utf-8-sig"), "b.json": text.encode("utf-16")}
    saved |= {"c.yml": yaml.replace('"2027-01-02"', "2027-01-02").encode("utf-8-sig"), "d.yaml": text}
    study.write(saved)

    assert [read_manifest(study.folder / name) for name in saved] == [clean] * 4


PLACES = ["task", "task.workspace", "agent", "agent.argv", "agent.env", "agent.harness", "verifier.controls", "seed"]
PLACES += ["verifier.argv", "variants.baseline", "limits.concurrency", "execution", "execution.kind", "execution.paths"]
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=5), inner), max_leaves=5)


@settings(suppress_health_check=list(HealthCheck), max_examples=300)
@given(st.sampled_from(PLACES), values)
def test_any_value_anywhere_is_accepted_or_explained(study, place, value):
    study.write({"manifest.json": json.dumps(with_value(study.manifest, place, value))})
    try:
        review(read_manifest(study.path), study.path)
    except EvxError as error:
        assert error.code == "manifest_invalid" and place.split(".")[0] in error.message


def test_the_json_schemas_fit_the_files(study, user):
    trial = study.run()["trials"][0]
    documents = {
        "manifest": study.manifest,
        "journal": json.loads((study.output / "journal.jsonl").read_text().splitlines()[-1]),
        "trace": study.trace(trial),
        "tree": json.loads(study.evidence(trial, "changes.json")),
        **{name: json.loads((study.output / f"{name}.json").read_text()) for name in ("result", "run", "plan")},
    }
    for name, document in documents.items():
        validator = jsonschema.Draft202012Validator(user.json("experiment", "schema", name))
        validator.validate(document)
        assert not validator.is_valid(document | {"schema": "other"})


def test_the_answer_key_does_not_reach_the_workspace_by_a_flag_or_a_link(study):
    study.write({"workspace/check.sh": "", "right/answer.txt": "42"})
    inside = with_value(study.manifest, "verifier.argv", ["sh", "-e", "workspace/check.sh"])
    assert "task.workspace holds the verifier" in complaint(study, inside)

    (study.folder / "workspace/key").symlink_to("../right/answer.txt")
    controlled = with_value(study.manifest, "verifier.controls.positive.overlay", "right")
    assert "holds a link to verifier.controls.positive" in complaint(study, controlled)
