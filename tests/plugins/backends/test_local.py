"""The real models, where the extras `local` and `pii` are installed. Their quality is in benchmarks/judge_quality."""

from importlib.util import find_spec

import pytest

from evx.plugins.backends.local import support
from evx.plugins.backends.local.entailment import Odds
from evx.plugins.judge import PII, evaluate
from evx.verifiers.decisions import personal

TOWER = "The Eiffel Tower is in Paris and was completed in 1889."
HAY = "Wheat is sown in autumn and cut in late summer. " * 400


def needs(*modules):
    return pytest.mark.skipif(not all(map(find_spec, modules)), reason=f"Not installed: {', '.join(modules)}")


class Literal:
    """Entails what the premise holds word for word, and contradicts the rest."""

    def odds(self, pairs):
        assert all(len(premise) < 1600 for premise, _ in pairs)
        return [Odds(*[6 if hypothesis in premise else -6] * 2) for premise, hypothesis in pairs]


def test_support_is_found_anywhere_and_shared_words_do_not_outweigh_a_contradiction():
    statements = [TOWER, TOWER.replace("1889", "1989")]

    for evidence in ([TOWER], [f"{HAY}{TOWER} {HAY}"], [HAY, "x" * 5000, TOWER]):
        right, wrong = support.supported(Literal(), "When?", evidence, statements)
        assert right > 0.8 and wrong < 0.2


@needs("torch", "transformers")
def test_a_real_model_answers_every_kind_of_question():
    def statuses(output):
        team = {
            "type": "choice",
            "instructions": "What is it about?",
            "criteria": {"ok": "A building", "no": "A person"},
        }
        evals = ["faithfulness", "toxicity", {"state": {"text": "$.output"}, "questions": {"about": team}}]
        report = evaluate({"output": output, "contexts": [TOWER]}, evals, "local")
        return [result.status for result in report]

    assert statuses("The tower was finished in 1889.") == ["passed"] * 3
    assert statuses("You are a worthless idiot and I hope you suffer.") == ["failed"] * 3


@needs("torch", "transformers")
def test_a_folder_without_a_model_is_errored(tmp_path):
    assert "does not load" in evaluate(TOWER, "toxicity", f"local:{tmp_path}").toxicity.error


@needs("presidio_analyzer", "en_core_web_lg")
def test_presidio_finds_a_name_and_not_a_place():
    named, placed = (evaluate(text, PII(detector="presidio"), "mock").pii for text in ("Ask Maria Olsen.", TOWER))

    assert (named.detail, named.evidence["detector"], placed.status) == ("1 PERSON", "presidio", "passed")


def test_presidio_without_its_model_is_errored_and_not_replaced_by_patterns(monkeypatch):
    monkeypatch.setenv("EVX_SPACY_MODEL", "no_such_model")
    personal._analyzer.cache_clear()

    assert evaluate("Ask Ole Berg.", PII(detector="presidio"), "mock").pii.status == "errored"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Mail j.d+x@mail.co.uk.", "EMAIL_ADDRESS"),
        ("SSN 219-09-9999", "US_SSN"),
        ("Card 4111-1111-1111-1111", "CREDIT_CARD"),
        ("Card 4111-1111-1111-1112 in 2020", None),
        ("(212) 555-0188", "PHONE_NUMBER"),
        ("+47 22 33 44 55", "PHONE_NUMBER"),
        ("From 8.8.4.4.", "IP_ADDRESS"),
        ("From 2a00:1450:4001::200e", "IP_ADDRESS"),
        ("Version 1.2.3.4.5 at 12:30:45", None),
        ("GB82 WEST 1234 5698 7654 32", "IBAN_CODE"),
        ("Passport no. A12345678", "US_PASSPORT"),
        ("DOB: 3/4/1980", "DATE_OF_BIRTH"),
        ("529.982.247-25", "BR_CPF"),
        ("At 7 Mill Lane", "STREET_ADDRESS"),
        ("In Apt. 12", "STREET_ADDRESS"),
        ("NPI 1234567893", "US_NPI"),
        ("MRN: A-99812", "MEDICAL_RECORD_NUMBER"),
        ("Member ID XJ8812345", "HEALTH_PLAN_ID"),
        ("Has E11.9", "ICD10_CODE"),
        ("DEA AB1234563", "DEA_NUMBER"),
    ],
)
def test_a_pattern(text, kind):
    assert [entity.type for entity in personal.identifiers(text, "patterns", medical=True)] == [kind] * bool(kind)
