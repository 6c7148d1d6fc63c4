"""Redaction beside jevals: speed and secrets found on one text, growth to 100 MB, and what is wrongly masked.

python -m tests.benchmarks.redaction DATA, where DATA holds the folders `captures` and `specs`.
"""

import collections
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from evx.core.kit.redaction import Redaction
from evx.core.screening.masking import Withheld
from tests.benchmarks.timing import target
from tests.support import tools
from tests.support.secrets import SPELLINGS, noise, recognisable, survives

MB = 1_000_000
VALUES = [noise(40, number) for number in range(10)]
PEER = """
import sys, time
from jevals.security._detect import detect_secrets, redact
text = open(sys.argv[1]).read()
start = time.process_time()
clean = redact(text, detect_secrets(text))
print(time.process_time() - start)
open(sys.argv[1], "w").write(clean)
"""
HARD = {
    "backslashes": "\\",
    "quotes": '"',
    "key headers": "-----BEGIN PRIVATE" + " KEY-----",
    "field names": "password",
    "open fields": "token='",
    "schema fields": '"secrets":{"type":"string",',
    "token starts": "eyJ",
    "URL starts": "://a:",
    "base64 text": "QUFB",
    "percent signs": "%25",
    "near misses": VALUES[0][:-1],
    "only secrets": VALUES[0] + " ",
    "clip marks": " [+1 characters]",
}


def contents(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def planted_text(data):
    """Agents' streams and an API's description, with one secret in one spelling between each two marks."""
    streams = b"".join(map(contents, sorted(data.glob("captures/*/*.jsonl")))).decode()
    lines = (streams * 40).splitlines() + contents(data / "specs/twilio.openapi.yaml.gz").decode().splitlines()
    plants = [
        (name, spell(text), secret)
        for seed, (name, spell) in enumerate(SPELLINGS.items())
        for text, secret in [*recognisable(seed).values(), (VALUES[seed % 10],) * 2]
    ]
    for number, (_, text, _) in enumerate(plants):
        lines[number * len(lines) // len(plants)] += f"\n@@@@\n{text}\n@@@@"
    return "\n".join(lines) + "\n", plants


def found(plants, clean):
    parts = clean.split("@@@@")[1::2]
    hits = [name for (name, _, secret), part in zip(plants, parts, strict=True) if not survives(secret, part)]
    plain = sum(name == "plain" for name, _, _ in plants)
    return f"{len(hits)} of {len(plants)} found ({hits.count('plain')} of {plain} in plain text)"


def timed(chunks):
    """CPU seconds, with the setup."""
    start = time.process_time()
    try:
        collections.deque(Redaction(VALUES).stream(chunks), 0)
    except Withheld:
        return None
    return time.process_time() - start


def peer(text):
    uv = sys.executable, "-m", "uv"
    install = [*uv, "venv", "-p", sys.executable, "env"], [*uv, "pip", "install", "-p", "env", "jevals==0.1.4"]
    python = tools.cached("jevals-0.1.4", *install) / "env/bin/python"
    with tempfile.TemporaryDirectory() as folder:
        path, times = Path(folder, "text"), []
        for _ in range(3):
            path.write_text(text)
            times.append(float(subprocess.check_output([python, "-c", PEER, path])))
        return min(times), path.read_text()


def main(data):
    text, plants = planted_text(data)
    content = text.encode()
    size = len(content) / MB
    theirs, their_text = peer(text)
    os.environ.clear()
    first = timed([content])
    clean = b"".join(Redaction(VALUES).stream([content])).decode()
    ours = min(timed([content]) for _ in range(3))
    print(f"{size:.1f} MB, CPU time, best of 3")
    print(f"  evx     {size / ours:6.1f} MB/s, {found(plants, clean)}")
    print(f"  jevals  {size / theirs:6.1f} MB/s, {found(plants, their_text)}")
    print(f"  ratio   {theirs / ours:6.1f}; evx takes {first - ours:.2f} s more the first time, to compile patterns")
    hits = found(plants, clean).partition(" found")[0]
    holds = theirs / ours >= 10 and hits == f"{len(plants)} of {len(plants)}"
    target("Redaction", "10x jevals, and every secret", f"{theirs / ours:.1f}x, {hits}", holds)

    print("Growth")
    for copies in (round(10 / size), round(100 / size) + 1):
        seconds = timed([content] * copies)
        tracemalloc.start()
        timed([content] * copies)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"  {size * copies:4.0f} MB: {size * copies / seconds:6.1f} MB/s, {peak / MB:.1f} MB of heap at most")

    print("One pattern repeated, MB/s at 0.3 MB and at 3 MB")
    for name, unit in HARD.items():
        times = {size: timed([unit.encode() * int(size * MB / len(unit))]) for size in (0.3, 3)}
        print(f"  {name:14}", *(f"{size / each:8.1f}" if each else "withheld" for size, each in times.items()))

    print("Masked in files that hold no real secret")
    for path in sorted([*data.glob("captures/*/*"), *data.glob("specs/*.gz")]):
        redaction = Redaction()
        try:
            collections.deque(redaction.stream([contents(path)]), 0)
        except Withheld as error:
            print(f"  {path.relative_to(data)}: omitted. {error}")
        else:
            if redaction.counts:
                print(f"  {path.relative_to(data)}: {json.dumps(redaction.counts)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
