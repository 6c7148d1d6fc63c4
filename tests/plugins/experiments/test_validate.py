import json
import shutil

import pytest


@pytest.fixture
def result(study):
    study.agent("cp hint.txt answer.txt; echo said; echo made > made.txt")
    study.run()
    return study.output / "result.json"


def test_a_result_may_come_on_standard_input(user, result):
    with open(result) as first, open(result) as second:
        assert user.json("experiment", "compare", "-", stdin=first) == user.json("experiment", "compare", result)
        assert not user.json("experiment", "validate", "-", "--schema-only", stdin=second)["evidenceChecked"]
    assert "--schema-only" in user.error("experiment", "validate", "-")["fix"]


def test_a_result_validates_and_compares_wherever_its_folder_is(user, study, result):
    stored = study.result()["comparison"]
    shutil.rmtree(study.folder)
    study.output.rename(user.folder / "moved")

    assert user.json("experiment", "validate", "moved/result.json")["evidenceChecked"]
    assert stored.items() <= user.json("experiment", "compare", "moved").items()


def test_one_changed_byte_in_any_evidence_fails_validation(user, study, result):
    files = sorted((study.output / "evidence").iterdir())
    assert user.json("experiment", "validate", result)["filesChecked"] == len(files)
    for file in files:
        original = file.read_bytes()
        file.write_bytes(original[:-1] + b"#")
        error = user.error("experiment", "validate", result)
        assert error["code"] == "evidence_damaged" and file.name in error["message"]
        file.write_bytes(original)
    files[0].unlink()
    assert "is missing" in user.error("experiment", "validate", result)["message"]


def test_schema_only_says_that_evidence_was_not_checked(user, result):
    shutil.copy(result, user.folder / "downloaded.json")

    assert "--schema-only" in user.error("experiment", "validate", "downloaded.json")["fix"]
    report = user.json("experiment", "validate", "downloaded.json", "--schema-only")
    assert (report["valid"], report["evidenceChecked"]) == (True, False) and "not checked" in report["note"]


EDITS = {
    "verdict": lambda data: data["trials"][0].update(verdict="passed"),
    "status": lambda data: data["comparison"].update(status="improved"),
    "dropped": lambda data: data["trials"].pop(),
    "repeated": lambda data: data["trials"].append(data["trials"][0]),
    "word": lambda data: data["trials"][0].update(verdict="great"),
    "manifest": lambda data: data["manifest"].update(repetitions=1),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edited_result_is_refused(user, study, result, edit):
    data = study.result()
    edit(data)
    result.write_text(json.dumps(data))

    assert user.error("experiment", "validate", result, "--schema-only")["code"] == "result_invalid"
    assert user.error("experiment", "compare", result)["code"] == "result_invalid"


def test_an_edit_that_only_the_record_can_show_is_refused(user, result):
    result.write_text(result.read_text().replace("A right hint helps.", "It does not."))

    assert '"manifest" is not what the journal' in user.error("experiment", "validate", result)["message"]


@pytest.mark.parametrize("name", ["result.json", "run.json", "plan.json", "journal.jsonl"])
def test_a_newer_format_is_refused_by_name(user, study, result, name):
    (study.output / name).write_text((study.output / name).read_text().replace("/v1", "/v2", 1))

    error = user.error("experiment", "validate", result)

    assert error["code"] == "schema_unsupported" and "/v2" in error["message"]
