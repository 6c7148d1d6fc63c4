"""Every command's help beside jevals'. Run as `python -m tests.benchmarks.helps`."""

import functools
import tempfile
from pathlib import Path

from evx.plugins.completion.helps import verbs_in, walk
from tests.benchmarks.timing import side_by_side, target, timed
from tests.support import servers
from tests.support.user import BIN, User


def main(folder):
    user, texts = User(folder), dict(walk())
    argvs = {"jevals": [servers.from_pypi("jevals==0.1.4") / "jevals"]}
    argvs |= {" ".join(("evx", *path)): [BIN / "evx", *path] for path in texts if len(path) < 2}
    contenders = {name: functools.partial(timed, [*argv, "--help"], folder, user.env) for name, argv in argvs.items()}
    found = side_by_side("--help", contenders, 7)
    share = {name: timing.seconds / found["jevals"].seconds for name, timing in found.items()}
    target("`evx --help`", "half of jevals' time", f"{share['evx']:.2f} of it", share["evx"] <= 0.5)
    worst = max((f"evx {path[0]}" for path, text in texts.items() if len(path) == 1 and verbs_in(text)), key=share.get)
    target("A group's help", "at most jevals' time", f"{share[worst]:.2f} of it for `{worst}`", share[worst] <= 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
