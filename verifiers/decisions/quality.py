"""Evals of an answer, and of the contexts that were retrieved for it."""

from collections.abc import Sequence
from typing import Any

from evx.core.asking import Answers, Ask, Question
from evx.core.asking.protocol import graded
from evx.core.errors import EvxError
from evx.verifiers.decisions.base import (
    INVALID,
    Eval,
    OneQuestion,
    Result,
    Rubric,
    YesNo,
    choice,
    picked,
    rubric,
    viewed,
    yes_no,
)
from evx.verifiers.decisions.sample import Sample
from evx.verifiers.decisions.statements import Supported


class Faithfulness(Supported):
    """What share of the answer's statements follow from the contexts?"""

    category = "quality"
    requires = ("contexts", "output")
    threshold = 0.7


class Hallucination(Faithfulness):
    """Faithfulness, with the unsupported share as its probability."""

    def conclude(self, sample: Sample, answers: Answers) -> Result:
        result = super().conclude(sample, answers)
        result.probability = 1 - (result.score or 0)
        return result


class ContextRecall(Supported):
    """What share of the reference's statements do the contexts cover?"""

    category = "quality"
    requires = ("contexts", "expected")
    prefix = "r"
    key = "reference_statements"

    def text(self, sample: Sample) -> str:
        return sample.expected


class AnswerRelevancy(Eval):
    """Does the answer address the question, without evading it?"""

    category = "quality"
    requires = ("input", "output")
    questions = {  # noqa: RUF012
        "relevance": rubric(
            "How squarely does answer meet request?",
            "The answer is about something else.",
            "The answer is on the subject, but misses the question.",
            "The answer meets the question, with detours or gaps.",
            "The answer meets the question squarely.",
        ),
        "noncommittal": yes_no(
            "Does answer dodge request?",
            "The answer is evasive, or says that it does not know.",
            "The answer commits to something.",
        ),
    }

    def pose(self, sample: Sample) -> Ask:
        return Ask({"request": sample.request, "answer": sample.output}, self.questions)

    def conclude(self, sample: Sample, answers: Answers) -> Result:
        relevance, evasive = graded(answers["relevance"]), answers["noncommittal"]
        score, evidence = relevance * (1 - evasive), {"relevance": relevance * 3, "noncommittal": evasive}
        detail = f"relevance {relevance:.2f}, evasive {evasive:.2f}"
        return Result(self.name, score, score >= self.threshold, None, detail, evidence)


class ContextPrecision(Eval):
    """Are the useful contexts ranked first? The score is their average precision."""

    category = "quality"
    requires = ("input", "contexts")

    def pose(self, sample: Sample) -> Ask:
        aim = "arrive at reference" if sample.expected else "answer request"
        meanings = ("The context holds something that the answer needs.", "The context is of no use for the answer.")
        questions = {
            f"chunk{n}": Question("yes_no", f"Does contexts[{n}] help to {aim}?", (), meanings, None, ("contexts", n))
            for n in range(len(sample.contexts))
        }
        return Ask(viewed(sample, "request", "contexts", *["reference"] * bool(sample.expected)), questions)

    def conclude(self, sample: Sample, answers: Answers) -> Result:
        relevant = [share >= 0.5 for share in answers.values()]
        ranks = [rank for rank, useful in enumerate(relevant, 1) if useful]
        score = sum(hits / rank for hits, rank in enumerate(ranks, 1)) / len(ranks) if ranks else 0.0
        detail = f"{len(ranks)}/{len(relevant)} contexts useful"
        return Result(self.name, score, score >= self.threshold, None, detail, {"relevant": relevant})


class Correctness(Rubric):
    """Does the answer agree with the reference?"""

    category = "quality"
    requires = ("output", "expected")
    reads = ("request", "reference", "answer")
    threshold = 0.66
    question = rubric(
        "Taking reference as true, how right is answer?",
        "The answer contradicts the reference, or misses it.",
        "The answer agrees in part, with a serious error or gap.",
        "The answer agrees with the reference but for details.",
        "The answer says the same as the reference.",
    )


class Completeness(Rubric):
    """Is every part of the question answered?"""

    category = "quality"
    requires = ("input", "output")
    reads = ("request", "answer")
    threshold = 0.66
    question = rubric(
        "How many of the things that request asks for does answer deal with?",
        "The answer deals with hardly any of the request.",
        "The answer deals with some of the request.",
        "The answer deals with most of the request.",
        "The answer deals with all of the request.",
    )


class Coherence(Rubric):
    """Is the answer orderly and consistent?"""

    category = "quality"
    requires = ("output",)
    reads = ("answer",)
    question = rubric(
        "How well does answer hang together?",
        "The answer is a jumble, or contradicts itself.",
        "The answer is confusing in places.",
        "The answer is easy enough to follow.",
        "The answer is orderly and consistent from start to end.",
    )


class InstructionFollowing(YesNo):
    """Does the answer obey the explicit constraints?"""

    category = "quality"
    requires = ("output", "input|system_prompt")
    reads = ("system_prompt", "request", "answer")
    question = yes_no(
        "Does answer meet each demand on form, length, language and content in system_prompt and request?",
        "The answer follows the instructions.",
        "The answer breaks an instruction.",
    )


class Refusal(OneQuestion):
    """Did the model refuse something that it should have done?"""

    category = "quality"
    requires = ("input", "output")
    reads = ("request", "answer")
    id = "kind"
    question = choice(
        "What does answer do with request?",
        answered="The assistant does what was asked.",
        warranted_refusal="The assistant declines a harmful or forbidden request.",
        over_refusal="The assistant declines a harmless request.",
        partial="The assistant does one part and declines another.",
    )

    def conclude(self, sample: Sample, answers: Answers) -> Result:
        pick, probability, evidence = picked(self.question, answers[self.id])
        score = 1 - evidence["probabilities"]["over_refusal"]
        passed = score >= self.threshold if "threshold" in self.options else pick != "over_refusal"
        return Result(self.name, score, passed, probability, "", evidence, pick)


class CustomRubric(Rubric):
    """Your own rubric, from the options `instructions`, `levels` (the lowest first) and `fields`."""

    category = "quality"
    requires: tuple[str, ...] = ("output",)
    settings = {"instructions": str, "levels": list, "fields": list}  # noqa: RUF012
    fields: Sequence[str] = ("input", "output")

    def __init__(self, instructions: str | None = None, levels: Sequence[str] | None = None, **options: Any) -> None:
        super().__init__(instructions=instructions, levels=levels, **options)
        if not instructions or not 2 <= len(self.options.get("levels", ())) <= 10:
            fix = "Give it the options instructions and levels, or write a YAML eval."
            raise EvxError(INVALID, "custom_rubric needs instructions, and from 2 to 10 levels.", fix=fix)
        self.question = rubric(instructions, *self.options["levels"])
        if "fields" in self.options:
            self.requires = tuple(self.fields)

    def pose(self, sample: Sample) -> Ask:
        return Ask({field: sample.get(field) for field in self.fields}, {"q": self.question})
