"""The whole Gitea pack, by real agent CLIs on a scripted model, confined: every verdict against Gitea's real state.

python -m tests.benchmarks.gitea_matrix [--harness NAME]... [--kind KIND]... [other flags of evx pack run]
"""

import argparse
import collections
import sys

from evx.plugins.testing import Say, ScriptedModel
from tests.support import gitea_scripts, servers, tools
from tests.support.gitea import running_gitea
from tests.support.user import User


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harness", action="append", choices=sorted(tools.AGENTS))
    parser.add_argument("--kind", action="append", choices=gitea_scripts.KINDS)
    options, flags = parser.parse_known_args()
    faults = 0
    with running_gitea() as gitea, ScriptedModel([Say("")]) as model:
        for kind in options.kind or gitea_scripts.KINDS:
            with servers.data_folder("matrix") as folder:
                gitea.equip(user := User(folder))
                result = gitea_scripts.run_matrix(user, gitea, model, kind, options.harness or tools.AGENTS, *flags)
                model.requests.clear()
                wrong = gitea_scripts.misjudged(gitea, kind, result)
                counts = collections.Counter((each["harness"], each["verdict"]) for each in result["trials"])
                print(
                    f"{kind} (scripted model): {len(result['trials'])} trials, {len(wrong)} misjudged, {dict(counts)}"
                )
                print(
                    *wrong,
                    *result["blocked"],
                    *(f"{gap['target']}: {gap['evidence']}" for gap in result["gaps"]),
                    sep="\n",
                    flush=True,
                )
                faults += len(wrong) + (not result["trials"])
                user.json("pack", "reset", "--pack", "gitea", "--run-dir", kind)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
