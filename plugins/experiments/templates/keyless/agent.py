"""A scripted stand-in for an agent. It follows an example if the README has one, and guesses if not."""

import re
from pathlib import Path


def answer(readme: str) -> str:
    month = "2026-03" if re.search(r"--month \d{4}-\d{2}", readme) else "March"
    return f"ledger export --month {month} --format csv"


if __name__ == "__main__":
    print(answer(Path("README.md").read_text(encoding="utf-8")))
