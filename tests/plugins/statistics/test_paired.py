import math
import random
import statistics

import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from evx.plugins.statistics import power
from evx.plugins.statistics.paired import Evidence, Rule, compare, discordant_p
from tests.plugins.statistics.simulation import RULES, at_most_5_percent, compared, rounds, uneven

pair = st.tuples(st.booleans(), st.booleans())
runs = st.integers(1, 3).flatmap(lambda tasks: st.lists(st.lists(pair, min_size=tasks, max_size=tasks), min_size=2))
rules = st.builds(
    Rule, interval=st.sampled_from(RULES), margin=st.none() | st.floats(0.05, 1), similar_tasks=st.booleans()
)


@given(st.integers(0, 5000), st.integers(1, 5000))
def test_the_exact_test_agrees_with_scipy(gains, losses):
    expected = scipy.stats.binomtest(gains, gains + losses).pvalue

    assert discordant_p(gains, losses) == pytest.approx(expected, rel=1e-9, abs=1e-300)


def test_known_values():
    found = compare([[(False, True)]] * 40 + [[(True, False)]] * 10 + [[(True, True)]] * 50, Rule())

    radius = math.sqrt(2 * math.log(40) / 100)
    assert (found.status, found.pairs, found.effect) == ("improved", 100, 0.3)
    assert found.hoeffding == found.interval == pytest.approx((0.3 - radius, 0.3 + radius))
    assert found.betting[1] - found.betting[0] < 0.7 * 2 * radius
    assert compare([[(True, True)]] * 5, Rule()).discordant_p == 1


@given(runs, rules)
def test_swapping_the_variants_mirrors_the_comparison(run, rule):
    one, other = compare(run, rule), compare([[(b, a) for a, b in pairs] for pairs in run], rule)

    assert (one.effect, one.discordant_p, one.pairs) == (-other.effect, other.discordant_p, other.pairs)
    assert one.interval == pytest.approx((-other.interval[1], -other.interval[0]))
    assert -1 <= one.interval[0] <= one.effect <= one.interval[1] <= 1
    assert {one.status, other.status} in ({"inconclusive"}, {"improved", "regressed"})


@given(runs, rules)
def test_a_missing_pair_suppresses_every_figure_unless_the_answer_came_before_it(run, rule):
    before, after = compare(run, rule), compare([*run, [None] * len(run[0])], rule)

    if after.status == "incomplete":
        assert (after.effect, after.interval, after.discordant_p) == (None, None, None)
    else:
        assert rule.interval == "sequential" and after.interval == before.interval


@pytest.mark.parametrize("seed", range(10))
def test_a_sequential_design_stops_exactly_when_its_interval_decides(seed):
    chance, evidence = random.Random(seed), Evidence(Rule(interval="sequential", margin=0.25))
    for pairs in rounds(chance, [(0.5, chance.choice([0.2, 0.5, 0.8]))] * chance.choice([1, 4]), 80):
        evidence.add(pairs)
        low, high = evidence.interval()
        expected = "improved" if low > 0 else "regressed" if high < 0 else None
        assert evidence.stop() == (expected or ("within_margin" if low > -0.25 and high < 0.25 else None))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("tasks", [1, 8])
@pytest.mark.parametrize("rate", [0.05, 0.25, 0.5, 0.75, 0.95])
def test_false_alarms_and_missed_coverage_stay_within_5_percent(rule, tasks, rate):
    """`similar_tasks` only ever widens the interval, so the harder case is without it."""
    chance, before = random.Random(1), uneven(rate, tasks)
    for after in (before, [each + (0.6 - each) / 2 for each in before]):
        truth, rates = statistics.fmean(after) - rate, list(zip(before, after, strict=True))
        found = [compared(chance, rule, rates, 120 // tasks, margin=0.2, similar_tasks=False) for _ in range(250)]
        assert at_most_5_percent(not each.interval[0] <= truth + 1e-9 <= each.interval[1] + 2e-9 for each in found)


@pytest.mark.parametrize("rule", RULES)
def test_many_trials_of_few_tasks_do_not_pass_for_many_tasks(rule):
    """Each task moves up or down by chance, so on similar tasks the change does nothing."""
    chance = random.Random(2)

    def alarm(similar_tasks):
        rates = [(0.5, chance.uniform(0, 1)) for _ in range(6)]
        return compared(chance, rule, rates, 80, similar_tasks=similar_tasks).status != "inconclusive"

    assert at_most_5_percent(alarm(True) for _ in range(300))
    assert not at_most_5_percent(alarm(False) for _ in range(100))


@pytest.mark.parametrize(
    ("before", "after", "hoeffding"),
    [(0.5, 0.8, 119), (0.6, 0.8, 259), (0.7, 0.95, 156), (0.3, 0.8, 42), (0.1, 0.4, None), (0.85, 0.45, None)],
)
def test_a_sequential_design_needs_at_most_half_of_hoeffdings_pairs(before, after, hoeffding):
    chance, cap = random.Random(3), hoeffding or power.need("hoeffding", power.Odds.of(before, after), 0.8).pairs

    found = [compared(chance, "sequential", [(before, after)], cap) for _ in range(400)]

    assert statistics.fmean(each.status == ("improved" if after > before else "regressed") for each in found) >= 0.8
    assert statistics.fmean(each.pairs for each in found) <= cap / 2


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("before", "after"), [(0.5, 0.8), (0.15, 0.5), (0.9, 0.6)])
def test_the_pairs_that_a_plan_predicts_are_within_15_percent(rule, before, after):
    chance, need = random.Random(4), power.need(rule, power.Odds.of(before, after), 0.8)

    def tried(share):
        return [compared(chance, rule, [(before, after)], round(need.pairs * share)) for _ in range(500)]

    shown = [statistics.fmean(each.status != "inconclusive" for each in tried(share)) for share in (0.85, 1.15)]
    assert shown[0] < 0.8 < shown[1]
    assert statistics.fmean(each.pairs for each in tried(1)) == pytest.approx(need.expected, rel=0.15)
    assert power.smallest_effect(rule, before, need.pairs, 0.8, sign=1 if after > before else -1) == pytest.approx(
        after - before, rel=0.1
    )
