"""The analysis of 10,000 pairs, beside the time to run them. Run as `python -m tests.benchmarks.analysis`."""

import tempfile
import time
from pathlib import Path

from evx.core.record import Record
from evx.plugins.experiments.result import make_result, manifest_of
from evx.plugins.experiments.stopping import Stopping
from tests.benchmarks.timing import target, timed
from tests.support.study import Study
from tests.support.user import BIN, User


def main(folder):
    study = Study(User(folder))
    study.write({"workspace/hint.txt": "42"})  # With no difference, the design looks after every pair.
    arguments = study.arguments(design="sequential", repetitions=10_000, limits={"concurrency": 4})
    running = timed([BIN / "evx", *arguments], folder, study.user.env).seconds
    comparing = timed([BIN / "evx", "experiment", "compare", study.output], folder, study.user.env).seconds
    run, started = Record.open(study.output).run, time.perf_counter()
    Stopping(run.plan, manifest_of(run.plan).rule)(run.plan.slots[-1], run)
    assert make_result(run).comparison.pairs == 10_000
    analysing = time.perf_counter() - started
    measured = f"{analysing / running:.1%} for all looks; {comparing / running:.1%} for `experiment compare`"
    target("Analysing 10,000 pairs", "a tenth of their run", measured, max(analysing, comparing) < running / 10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
