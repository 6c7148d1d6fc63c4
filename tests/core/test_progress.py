from types import SimpleNamespace

from evx.core import Arm, Ending, Status, Usage
from evx.core.kit.prices import priced
from evx.core.kit.progress import Tally
from evx.core.record import Line, Run
from evx.core.trial import Trial


def trial(id, status, cost):
    return Trial(id=id, status=status, reason="", ending=Ending.FINISHED, usage=Usage(cost_usd=cost))


def test_time_left_comes_from_this_sitting_and_money_from_every_try():
    run = Run(header=None, plan=SimpleNamespace(slots=range(10), arms=[Arm(id="", harness="")]))

    def end(*arguments):
        run.take(Line(trial=(ended := trial(*arguments))))
        return ended

    end("a", Status.ERRORED, 0.25)
    end("a", Status.PASSED, 1.0)
    tally = Tally(run, iter([0, 0, 30, 60]).__next__)
    assert tally.line() == "1/10 trials | 1 passed | time left unknown | $1.25 spent"

    tally.add(end("b", Status.FAILED, 0.5))
    assert tally.line() == "2/10 trials | 1 passed, 1 failed | 4 min 0 s left | $1.75 spent"

    tally.add(end("c", Status.PASSED, None))
    assert tally.line().endswith("3 min 30 s left | at least $1.75 spent")


def test_a_price_is_linear_in_tokens_and_absent_for_an_unknown_model():
    def cost(scale, cached=0, model="gpt-5.5"):
        usage = Usage(input_tokens=1000 * scale, cache_read_tokens=cached, output_tokens=100 * scale)
        return priced(usage, model).cost_usd

    assert round(cost(1000) / cost(1)) == 1000  # A trial's total is not one long request.
    assert 0 < cost(1, cached=900) < cost(1)
    assert cost(1, model="no-such-model") is None
