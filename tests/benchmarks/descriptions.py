"""`ingest` and `smells` on a large description, beside a bare `json.load`, and YAML beside its fastest loaders.

Run as `python -m tests.benchmarks.descriptions OPENAPI.json OPENAPI.yaml`. Either file may be gzipped. ax-eval is in no
registry. On GitHub's description its ingest took 16.5 times as long as `json.load` and its smells 25.5 times, in about
640 MiB, so a fifth of its time is a ratio of 3.3 and of 5.1.
"""

import functools
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import side_by_side, target, timed
from tests.support import servers
from tests.support.user import BIN, User

TIMER = (
    "import gc, sys, time; {}; gc.disable(); data = open(sys.argv[1], 'rb').read()\n"
    "def once(): start = time.process_time(); {}; return time.process_time() - start\n"
    "print(min(once() for _ in range(9)))"
)
LOADERS = {
    "ryaml": ("import ryaml", "ryaml.loads(data.decode())"),
    "yaml-rs": ("import yaml_rs", "yaml_rs.loads(data.decode())"),
    "PyYAML, C": ("import yaml", "yaml.load(data, yaml.CSafeLoader)"),
}
MULTIPLY = """
import json
text = open("spec.json").read()
whole = json.loads(text)
for number in range(1, 10):
    part = json.loads(text.replace('"#/components/', f'"#/x-{number}/'))
    whole[f"x-{number}"] = part.get("components", {})
    whole["paths"] |= {f"/v{number}{path}": item for path, item in part["paths"].items()}
    whole[f"x-rest-{number}"] = {key: value for key, value in part.items() if key not in ("paths", "components")}
json.dump(whole, open("ten.json", "w"), indent=2)
"""  # In a process of its own, since a child's peak memory starts from its parent's.


def commands(user, name, rounds):
    flags = ["--openapi", name, "--out", "out.json"]
    argvs = {
        "json.load": [sys.executable, "-c", f"import json; json.load(open({name!r}))"],
        "evx pack ingest": [BIN / "evx", "pack", "ingest", *flags],
        "evx smells": [BIN / "evx", "smells", *flags],
    }
    contenders = {title: functools.partial(timed, argv, user.folder, user.env) for title, argv in argvs.items()}
    found = side_by_side(f"{(user.folder / name).stat().st_size / 1e6:.0f} MB of JSON", contenders, rounds)
    count = json.loads((user.folder / "out.json").read_bytes())["endpointsAnalyzed"]
    print(f"  {count:,} operations")
    return found


def yaml(path):
    def seconds(python, setup, statement):
        return float(subprocess.check_output([python, "-c", TIMER.format(setup, statement), path]))

    peers = servers.from_pypi("ryaml==0.6.0", "yaml-rs==0.1.6", "pyyaml==6.0.3") / "python"
    found = {title: seconds(peers, *loader) for title, loader in LOADERS.items()}
    fastest = min(found.values())
    found["evx, to data"] = seconds(sys.executable, "from evx.core.kit.files import parse_large", "parse_large(data)")
    imports = "from evx.core.kit.operations import Source; from evx.surfaces.describe import describe_source"
    found["evx, to operations"] = seconds(
        sys.executable, imports, "describe_source(Source(kind='openapi', location=sys.argv[1]))"
    )
    print(*(f"  {title:24}{taken * 1000:6.0f} ms" for title, taken in found.items()), sep="\n")
    ratio = found["evx, to operations"] / fastest
    work = f"Reading {path.stat().st_size / 1e6:.1f} MB of YAML into operations"
    target(work, "3x the time of the fastest loader", f"{ratio:.1f}x", ratio < 3)


def main(folder, json_spec, yaml_spec):
    user = User(folder)
    for source, name in ((json_spec, "spec.json"), (yaml_spec, "spec.yaml")):
        content = Path(source).read_bytes()
        (folder / name).write_bytes(gzip.decompress(content) if source.endswith(".gz") else content)
    subprocess.run([sys.executable, "-c", MULTIPLY], cwd=folder, check=True)
    once, tenfold = commands(user, "spec.json", 7), commands(user, "ten.json", 3)
    for title, most in (("evx pack ingest", 3.3), ("evx smells", 5)):
        ratio, growth = once[title].seconds / once["json.load"].seconds, tenfold[title].seconds / once[title].seconds
        target(
            f"`{title}` on a large description",
            f"{most}x the time of `json.load`, 320 MiB, linear",
            f"{ratio:.1f}x, {once[title].mebibytes:.0f} MiB; ten times the size takes {growth:.1f}x",
            ratio <= most and once[title].mebibytes < 320 and growth <= 11,
        )
    yaml(folder / "spec.yaml")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *sys.argv[1:])
