"""Runs every benchmark beside its peer, one after another, and prints a table of the targets."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import TABLE

SOURCE = ("core", "harnesses", "plugins", "surfaces", "targets", "verifiers")
BENCHMARKS = {  # With their arguments. {data} is the folder of real inputs.
    "trials": [],
    "suites": ["--rounds", "3"],
    "judge": [],
    "helps": [],
    "descriptions": ["{data}/specs/github.openapi.json.gz", "{data}/specs/twilio.openapi.yaml.gz"],
    "redaction": ["{data}"],
    "pairs": [],
    "analysis": [],
    "readback": [],
    "reports": [],
    "scale": [],
    "account": [],
    "service": [],
    "commands": [],
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--data", type=Path, help="a folder with specs/, captures/ and labelled/: see the manual")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}")
    subprocess.run([sys.executable, "-m", "compileall", "-q", "-x", "templates", *SOURCE], check=True)
    unmeasured = []
    with tempfile.NamedTemporaryFile("r") as table:
        for name in options.names or BENCHMARKS:
            print(f"\n# {name}", flush=True)
            if not options.data and "{data}" in "".join(BENCHMARKS[name]):
                unmeasured.append(f"{name} (it needs --data)")
                continue
            arguments = [each.format(data=options.data and options.data.absolute()) for each in BENCHMARKS[name]]
            argv = [sys.executable, "-m", f"tests.benchmarks.{name}", *arguments]
            if subprocess.run(argv, env=os.environ | {TABLE: table.name}).returncode:
                unmeasured.append(f"{name} (it failed)")
        print("\n| Work | Target | Measured | Met |\n|---|---|---|---|")
        print(*(f"| {' | '.join(json.loads(line))} |" for line in table), sep="\n")
    sys.exit(f"Not measured: {', '.join(unmeasured)}" if unmeasured else 0)


main()
