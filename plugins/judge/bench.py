"""`bench`: what the four RAG evals cost on fixed rows, and what Ragas' four metrics cost on the same."""

import itertools
import statistics
from typing import Any

from evx.core.kit.terminal import aligned
from evx.plugins.judge.datasets import evaluate_dataset

CONCURRENCY = 8
_EVALS = "faithfulness,answer_relevancy,context_precision,context_recall"
# About a made-up ferry company, so that no model knows the answers. Every third answer is wrong.
_FACTS = (
    ("When does the first ferry leave?", "The first ferry leaves Oldport at 6:40 on weekdays.", "It leaves at 6:40."),
    (
        "May I bring a bicycle?",
        "Bicycles travel free on the lower deck.",
        "Yes, and it travels free on the lower deck.",
    ),
    ("How long is the crossing?", "The crossing to Gull Island takes 55 minutes.", "It takes about two hours."),
    ("Are dogs allowed?", "Dogs on a lead may stay on the open deck.", "Dogs may stay on the open deck, on a lead."),
    ("Can I change my ticket?", "Tickets can be changed until an hour before departure.", "Yes, until an hour before."),
    ("What does a child pay?", "Children under six pay nothing, and older ones half.", "All children pay full fare."),
    ("Is there food on board?", "A kiosk on board sells soup and bread.", "A kiosk sells soup and bread."),
    ("What happens in a storm?", "A crossing that a storm cancels is refunded in full.", "You get a full refund."),
    ("Where can I park?", "The car park at Oldport quay has 120 spaces.", "Parking is free at the town hall."),
    ("Is the ferry accessible?", "Both ferries have a lift to every deck.", "Yes. A lift goes to every deck."),
)
_ROWS = [
    {"input": question, "output": answer, "contexts": [fact, _FACTS[n - 1][1], _FACTS[n - 4][1]], "expected": fact}
    for n, (question, fact, answer) in enumerate(_FACTS)
]


def measured(count: int, backend: str | None, ragas_model: str | None) -> tuple[dict[str, Any], str]:
    """The figures, and the same in words."""
    rows = list(itertools.islice(itertools.cycle(_ROWS), count))
    if ragas_model:
        from evx.plugins.judge.peer import Ragas

        peer = Ragas(ragas_model)  # What is missing is told before anything is spent.
    report = evaluate_dataset(rows, _EVALS, backend, CONCURRENCY)
    times = sorted(each.usage.latency_ms for each in report.reports)
    latency = {"p50": statistics.median(times), "p95": times[int(0.95 * (count - 1))]}
    figures = {"n": count, **report.to_dict(), "latency_ms": latency}
    sides: dict[str, Any] = {"evx": report.usage.to_dict() | {"wall_ms": report.wall_ms}}
    if ragas_model:
        figures["ragas"] = sides["ragas"] = peer.measured(rows, CONCURRENCY)
    lines = [["for each row", "requests", "tokens read", "tokens written", "seconds in all"]]
    for name, side in sides.items():
        shares = (side[key] for key in ("requests", "input_tokens", "output_tokens"))
        cells = ("unknown" if each is None else f"{each / count:,.1f}" for each in shares)
        lines.append([name, *cells, f"{side['wall_ms'] / 1000:.2f}"])
    text = f"{report}\n\n{aligned(lines, figures=True)}\n\n"
    text += f"Latency of a row: {latency['p50']:.0f} ms, and {latency['p95']:.0f} ms at p95."
    if ragas_model:
        means = (
            f"{name} {'errored' if mean is None else round(mean, 2)}" for name, mean in sides["ragas"]["mean"].items()
        )
        text += f"\nRagas ({ragas_model}): {', '.join(means)}"
    return figures, text
