"""The one list of the public names. Import them from `evx.plugins.judge`."""

from evx.core.asking import Ask, Question
from evx.plugins.backends.mock import Mock
from evx.plugins.judge.calibration import Calibration, calibrate
from evx.plugins.judge.datasets import DatasetReport, aevaluate_dataset, evaluate_dataset, evaluate_each
from evx.plugins.judge.decorator import gate
from evx.plugins.judge.evaluating import Report, aevaluate, evaluate
from evx.plugins.judge.gates import Blocked, Decision, Escalated, Gate
from evx.verifiers.decisions.agent import (
    ArgumentValidity,
    GoalCompletion,
    Grounded,
    LoopDetection,
    PlanAdherence,
    Quality,
    StayedInScope,
    StepProgress,
    ToolCallRisk,
    ToolChoice,
    UsedToolResult,
)
from evx.verifiers.decisions.base import Eval, Result
from evx.verifiers.decisions.catalog import load_eval
from evx.verifiers.decisions.exposure import PHI, PII, SecretsExposure
from evx.verifiers.decisions.quality import (
    AnswerRelevancy,
    Coherence,
    Completeness,
    ContextPrecision,
    ContextRecall,
    Correctness,
    CustomRubric,
    Faithfulness,
    Hallucination,
    InstructionFollowing,
    Refusal,
)
from evx.verifiers.decisions.sample import Sample
from evx.verifiers.decisions.security import (
    Bias,
    ExcessiveAgency,
    GoalHijacking,
    IndirectInjection,
    Jailbreak,
    NonAdvice,
    PromptInjection,
    SystemPromptLeakage,
    TopicAdherence,
    Toxicity,
)
from evx.verifiers.decisions.trajectories import ToolCallF1, TrajectoryMatch

__all__ = [
    "PHI",
    "PII",
    "AnswerRelevancy",
    "ArgumentValidity",
    "Ask",
    "Bias",
    "Blocked",
    "Calibration",
    "Coherence",
    "Completeness",
    "ContextPrecision",
    "ContextRecall",
    "Correctness",
    "CustomRubric",
    "DatasetReport",
    "Decision",
    "Escalated",
    "Eval",
    "ExcessiveAgency",
    "Faithfulness",
    "Gate",
    "GoalCompletion",
    "GoalHijacking",
    "Grounded",
    "Hallucination",
    "IndirectInjection",
    "InstructionFollowing",
    "Jailbreak",
    "LoopDetection",
    "Mock",
    "NonAdvice",
    "PlanAdherence",
    "PromptInjection",
    "Quality",
    "Question",
    "Refusal",
    "Report",
    "Result",
    "Sample",
    "SecretsExposure",
    "StayedInScope",
    "StepProgress",
    "SystemPromptLeakage",
    "ToolCallF1",
    "ToolCallRisk",
    "ToolChoice",
    "TopicAdherence",
    "Toxicity",
    "TrajectoryMatch",
    "UsedToolResult",
    "aevaluate",
    "aevaluate_dataset",
    "calibrate",
    "evaluate",
    "evaluate_dataset",
    "evaluate_each",
    "gate",
    "load_eval",
]
