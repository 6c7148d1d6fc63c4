"""The pairs that a sequential design pays for, by seeded simulation. Run as `python -m tests.benchmarks.pairs`."""

import random
import statistics

from evx.plugins.statistics import power
from tests.benchmarks.timing import target
from tests.plugins.statistics.simulation import compared

RATES = [(0.5, 0.8), (0.6, 0.8), (0.7, 0.95), (0.3, 0.8), (0.05, 0.4), (0.85, 0.55)]
RUNS = 1000


def main():
    chance = random.Random(1)
    for before, after in RATES:
        cap = power.need("hoeffding", power.Odds.of(before, after), 0.8).pairs
        found = [compared(chance, "sequential", [(before, after)], cap) for _ in range(RUNS)]
        pairs = statistics.fmean(each.pairs for each in found)
        seen = statistics.fmean(each.status == ("improved" if after > before else "regressed") for each in found)
        goal = f"half of Hoeffding's {cap} pairs, at 80% power"
        measured = f"{pairs:.0f} pairs on average, {seen:.0%} power"
        target(f"Seeing {before:.0%} become {after:.0%}", goal, measured, pairs <= cap / 2 and seen >= 0.8)


if __name__ == "__main__":
    main()
