"""Seeded runs for the statistics to be tried on."""

import math

from evx.plugins.statistics.paired import Rule, compare

RULES = ("hoeffding", "betting", "sequential")


def rounds(chance, rates, count):
    """`rates` has the baseline's and the candidate's for each task."""
    return [[(chance.random() < before, chance.random() < after) for before, after in rates] for _ in range(count)]


def compared(chance, rule, rates, count, **options):
    return compare(rounds(chance, rates, count), Rule(interval=rule, **options))


def uneven(rate, tasks):
    """Difficulties that are as far apart as their mean allows."""
    reach = min(rate, 1 - rate)
    return [rate + reach * (2 * index / (tasks - 1) - 1) for index in range(tasks)] if tasks > 1 else [rate]


def at_most_5_percent(events):
    """Allowing two standard errors for the simulation."""
    events = list(events)
    return sum(events) / len(events) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / len(events))
