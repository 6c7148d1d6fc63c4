import itertools
import random
import statistics

import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

from evx.plugins.diffs.judgement import Cell, decide
from evx.plugins.statistics.drops import Rate, change_interval, drop_p, holm
from evx.plugins.statistics.means import mean_interval, t_quantile
from evx.plugins.statistics.repeats import repeats
from tests.plugins.statistics.simulation import at_most_5_percent, uneven

rates = st.integers(1, 300).flatmap(lambda trials: st.builds(Rate, st.integers(0, trials), st.just(trials)))


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 11, 100, 9999])
def test_students_quantile_agrees_with_scipy(freedom):
    assert t_quantile(freedom) == pytest.approx(scipy.stats.t.ppf(0.975, freedom))


def test_the_interval_of_a_mean_agrees_with_scipy():
    values = [random.Random(seed).gauss(3, 2) for seed in range(12)]

    assert mean_interval(values) == pytest.approx(tuple(scipy.stats.ttest_1samp(values, 0).confidence_interval()))


@given(rates, rates)
def test_a_drop_in_one_task_agrees_with_fisher_and_newcombe(base, head):
    table = [[rate.passed, rate.trials - rate.passed] for rate in (head, base)]

    assert drop_p([(base, head)]) == pytest.approx(
        scipy.stats.fisher_exact(table, alternative="less").pvalue, abs=1e-12
    )
    assert change_interval(base, head) == pytest.approx(
        confint_proportions_2indep(*head, *base, method="newcomb"), abs=1e-9
    )


def test_a_drop_over_tasks_agrees_with_counting_every_case():
    tasks = [(Rate(3, 3), Rate(1, 4)), (Rate(2, 5), Rate(1, 2)), (Rate(0, 2), Rate(0, 2))]
    pools = [[1] * (a.passed + b.passed) + [0] * (a.trials + b.trials - a.passed - b.passed) for a, b in tasks]
    draws = [map(sum, itertools.combinations(pool, head.trials)) for pool, (_, head) in zip(pools, tasks, strict=True)]

    assert drop_p(tasks) == pytest.approx(statistics.fmean(sum(each) <= 2 for each in itertools.product(*draws)))


def test_holm_agrees_with_statsmodels():
    values = [random.Random(seed).random() ** 4 for seed in range(9)] + [0.01, 0.01, 1]

    assert holm(values) == pytest.approx(list(multipletests(values, method="holm")[1]))


def test_pass_at_k_and_pass_hat_k_are_averages_over_every_choice_of_tries():
    tasks = [[1, 1, 0, 0, 0], [1, 1, 1, 1, 0], [0] * 5]

    for found in repeats(list(map(sum, tasks)), 5, similar_tasks=True):
        choices = [chosen for task in tasks for chosen in itertools.combinations(task, found.k)]
        assert found.pass_at_k.value == pytest.approx(statistics.fmean(map(any, choices)))
        assert found.pass_hat_k.value == pytest.approx(statistics.fmean(map(all, choices)))


def test_their_intervals_cover():
    chance, shares = random.Random(1), uneven(0.7, 4)

    def missed():
        found = repeats([sum(chance.random() < share for _ in range(9)) for share in shares], 9, similar_tasks=False)[2]
        return (
            not found.pass_hat_k.interval[0]
            <= statistics.fmean(share**3 for share in shares)
            <= found.pass_hat_k.interval[1]
        )

    assert at_most_5_percent(missed() for _ in range(200))


def run(chance, shares, tries, cells):
    def tasks():
        return {
            str(n): Rate(sum(chance.random() < share for _ in range(tries)), tries) for n, share in enumerate(shares)
        }

    return {str(cell): Cell(tasks=tasks()) for cell in range(cells)}


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.8, 0.95])
@pytest.mark.parametrize(("tasks", "tries", "cells"), [(1, 100, 1), (12, 3, 8)])
def test_diff_alarms_on_at_most_5_percent_of_unchanged_runs(rate, tasks, tries, cells):
    chance, shares = random.Random(5), uneven(rate, tasks)

    found = (decide(run(chance, shares, tries, cells), run(chance, shares, tries, cells), None) for _ in range(300))

    assert at_most_5_percent(each.status == "regressed" for each in found)


def test_diff_finds_a_real_drop_and_seldom_rules_out_one_of_the_margin():
    chance, before = random.Random(6), uneven(0.8, 12)

    def status(drop, margin):
        return decide(run(chance, before, 5, 1), run(chance, [share - drop for share in before], 5, 1), margin).status

    assert statistics.fmean(status(0.3, None) == "regressed" for _ in range(200)) > 0.9
    assert at_most_5_percent(status(0.15, 0.15) == "ok" for _ in range(400))
