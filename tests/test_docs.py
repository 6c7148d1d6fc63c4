"""The manual cannot drift: its commands exist, the marked ones run, and the site builds with every link whole.

`<!-- run -->` before a block runs it, and `<!-- file NAME -->` writes it. A page's blocks share one empty folder.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from evx.plugins.completion import helps
from tests.support.user import BIN, write_files

ROOT = Path(__file__).parents[1]
PAGES = {str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MARKED = re.compile(r"^<!-- (run|file (\S+)) -->\n+```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands_in(text):
    blocks = "\n".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)).replace("\\\n", " ")
    for line in [*re.findall(r"(?:^|&& |\| |bin/)evx (.+)", blocks, re.MULTILINE), *re.findall("`evx ([^`]+)`", text)]:
        yield shlex.split(re.split(r" [|>&]| -- ", line)[0], comments=True)


def test_every_command_and_flag_in_the_manual_exists():
    wrong = []
    for page, text in PAGES.items():
        for words in commands_in(text):
            texts = helps.helps_along(words)
            flags = {"--help", "--version", *(flag for each in texts for flag in helps.flags_in(each))}
            unknown = [word for word in words if word.startswith("--") and word.partition("=")[0] not in flags]
            verbs = [word for word in words[len(texts) - 1 :][:1] if re.fullmatch("[a-z-]+", word) and word[0] != "-"]
            if unknown or (verbs and helps.verbs_in(texts[-1]) and not (ROOT / f"examples/evx-{verbs[0]}").exists()):
                wrong.append(f"{page}: evx {shlex.join(words)}")

    assert wrong == []


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "<!-- run -->" in text))
def test_the_marked_blocks_run(user, page):
    for _, name, block in MARKED.findall(PAGES[page]):
        if name:
            write_files(user.folder, {name: block})
        else:
            shell = ["bash", "-euo", "pipefail", "-c", block]
            done = subprocess.run(shell, cwd=user.folder, env=user.env, input="", capture_output=True, text=True)
            assert done.returncode == 0, f"{block}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


def test_the_site_builds(tmp_path):
    done = subprocess.run([BIN / "mkdocs", "build", "-q", "-d", tmp_path], cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "evx pack qualify" in (tmp_path / "reference/commands/index.html").read_text()
