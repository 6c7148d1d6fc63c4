"""`evx show` and `evx view --out` on real runs of 100, 1,000 and 10,000 trials.

python -m tests.benchmarks.reports [--keep FOLDER]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.benchmarks.timing import side_by_side, target, timed
from tests.support.study import Study
from tests.support.user import BIN, User

SIZES = (100, 1_000, 10_000)
# Half of the trials fail, each with a transcript of its own, so nothing is saved by their being alike.
_AGENT = """\
cp hint.txt answer.txt
printf '{"kind": "command", "tool": "sh", "text": "acme sync", "output": "Error: %s is locked", "failed": true}\\n' $$
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="Keep the runs here, and use them again.")
    with tempfile.TemporaryDirectory() as temporary:
        user = User(Path(temporary))
        runs = (parser.parse_args().keep or user.folder).absolute()
        study = Study(user)
        study.agent(_AGENT)
        for size in SIZES:
            study.output = runs / str(size)
            if not study.output.exists():
                agent = {"harness": "demo", "argv": ["sh", "{root}/agent.sh"], "scripted": True}
                study.run(agent=agent, repetitions=size // 2)

        def evx(size, *words):
            shutil.rmtree(user.folder / "site", ignore_errors=True)
            return timed([BIN / "evx", *words, "--record", runs / str(size)], user.folder, user.env)

        ids = {n: user.json("show", "--record", runs / str(n))["reports"][0]["trials"][-1]["locator"] for n in SIZES}
        for title, words, sizes, rounds, most in (
            ("evx show", lambda n: ["show"], SIZES, 3, 3),
            ("evx show @locator --execution", lambda n: ["show", ids[n], "--execution"], SIZES, 3, 3),
            ("evx view --out", lambda n: ["view", "--out", "site"], SIZES[1:], 1, 11),
        ):
            contenders = {f"{n:,} trials": lambda n=n, words=words: evx(n, *words(n)) for n in sizes}
            first, *_, last = side_by_side(title, contenders, rounds).values()
            ratio, goal = last.seconds / first.seconds, f"at most {most}x its time on {sizes[0]:,}"
            target(f"`{title}` on {sizes[-1]:,} trials", goal, f"{ratio:.1f}x, {last.seconds:.2f} s", ratio <= most)
        size = sum((user.folder / "site" / name).stat().st_size for name in ("index.html", "report.css", "report.js"))
        target(f"The first page of {SIZES[-1]:,} trials", "under 1 MB", f"{size / 1000:.0f} kB", size < 10**6)


if __name__ == "__main__":
    main()
