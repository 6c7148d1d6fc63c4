import math
import random

import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from evx.plugins.statistics.paired import compare, discordant_p

pairs = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=60)


@given(st.integers(0, 5000), st.integers(1, 5000))
def test_the_exact_test_agrees_with_scipy(gains, losses):
    assert discordant_p(gains, losses) == pytest.approx(
        scipy.stats.binomtest(gains, gains + losses).pvalue, rel=1e-9, abs=1e-300
    )


def test_known_values():
    outcomes = [(False, True)] * 40 + [(True, False)] * 10 + [(True, True)] * 50

    found = compare(outcomes, 100)

    radius = math.sqrt(2 * math.log(40) / 100)
    assert (found.status, found.pairs, found.effect) == ("improved", 100, 0.3)
    assert found.hoeffding == found.interval == pytest.approx((0.3 - radius, 0.3 + radius))
    assert compare([(True, True)] * 5, 5).discordant_p == 1


@given(pairs)
def test_swapping_the_variants_mirrors_the_comparison(outcomes):
    one, other = compare(outcomes, len(outcomes)), compare([(b, a) for a, b in outcomes], len(outcomes))

    assert (one.effect, one.interval, one.discordant_p) == (
        -other.effect,
        (-other.interval[1], -other.interval[0]),
        other.discordant_p,
    )
    assert -1 <= one.interval[0] <= one.effect <= one.interval[1] <= 1
    assert {one.status, other.status} in ({"inconclusive"}, {"improved", "regressed"})


@given(pairs)
def test_one_missing_pair_suppresses_every_figure(outcomes):
    found = compare(outcomes, len(outcomes) + 1)

    assert (found.status, found.effect, found.interval, found.discordant_p) == ("incomplete", None, None, None)


@pytest.mark.parametrize(("baseline", "candidate"), [(0.5, 0.5), (0.3, 0.8), (0.95, 0.6)])
def test_the_interval_covers_the_true_effect(baseline, candidate):
    chance = random.Random(1)
    runs = ([(chance.random() < baseline, chance.random() < candidate) for _ in range(50)] for _ in range(400))
    intervals = [compare(run, 50).interval for run in runs]

    assert sum(low <= candidate - baseline <= high for low, high in intervals) >= 0.95 * len(intervals)
