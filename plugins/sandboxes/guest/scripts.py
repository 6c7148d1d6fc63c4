"""The shell scripts that run in a guest."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from evx.core.process import Command

IDENTITY = "id -u && id -g && cd /proc && echo [0-9]*"
STATUS = "status"  # A file beside the workspace: the command's exit code, once it has one.
UNSTARTABLE = "unstartable"

# Kills every process but the guest's own: those that were there before the trial, the session of a container's
# first process, kernel threads, and this shell with its ancestors. A zombie is dead, but may still have threads.
_SWEEP = """\
look() {
  read -r line <"/proc/$1/stat" || return
  set -- ${line##*) }
  state=$1 parent=$2 session=$4 flags=$7
}
sweep() {
  look $$; ours=$session spared="$1 $$" parent=$PPID rounds=0
  while [ "$parent" != 0 ] && spared="$spared $parent" && look "$parent"; do :; done
  while [ $((rounds += 1)) -le 5000 ]; do
    alive=
    for pid in /proc/[0-9]*; do
      pid=${pid#/proc/}
      case " $spared " in *" $pid "*) continue ;; esac
      look "$pid" || continue
      [ "$session" = 1 ] && [ "$ours" != 1 ] && continue
      kill -9 "$pid" && [ "$state" != Z ] && [ $((${flags:-0} & 0x200000)) = 0 ] && alive=1
    done
    [ "$alive" ] || return 0
  done
  return 1
} 2>/dev/null
"""


def unpack(paths: Iterable[Path], stale: Iterable[Path]) -> str:
    """Files keep the host's paths, which may lead through a folder that the image closes, such as /root."""
    above = sorted({str(parent) for path in paths for parent in path.parents})
    opening = f'for each in {shlex.join(above)}; do chmod a+x "$each" || :; done'
    return f"umask 022 && cd / && rm -rf {shlex.join(map(str, stale))} && tar -xpf - && {opening}"


def launch(command: Command, folder: Path, search_path: Sequence[str], spared: str) -> str:
    """It holds the environment, so it travels as a file. It sweeps, since a stray would hold the streams open."""
    here = shlex.quote(str(folder))
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in command.env.items())
    before = shlex.quote("".join(f"{entry}:" for entry in search_path))
    return f"""{_SWEEP}
trap : HUP INT QUIT TERM  # The agent may signal its whole process group.
rm -f {here}/launch {here}/{STATUS}
set -- {shlex.join(command.argv)}
start() {{
{exports}export PATH={before}"$PATH"
cd {shlex.quote(command.cwd)} && case $1 in */*) [ -f "$1" ] && [ -x "$1" ] ;; *) command -v "$1" >/dev/null ;; esac
}}
if (start "$1"); then (start "$1"; exec "$@") <{here}/stdin; code=$?; else code={UNSTARTABLE}; fi
sweep "{spared}"
mkdir -p {here} && rm -rf {here}/{STATUS} && echo $code >{here}/{STATUS}
"""


def start(folder: Path) -> str:
    return f"exec sh {shlex.quote(str(folder))}/launch"


def collect(folder: Path, spared: str, *, workspace: bool) -> str:
    """The status comes last, which shows that the archive is whole."""
    return f"""{_SWEEP}
sweep "{spared}" || {{ echo "a process could not be killed" >&2; exit 1; }}
set -e
mkdir -p {shlex.quote(str(folder))}
cd {shlex.quote(str(folder))}
if [ -L workspace ] || [ ! -d workspace ]; then rm -f workspace; mkdir workspace; fi
if [ -L {STATUS} ] || [ ! -f {STATUS} ]; then rm -rf {STATUS}; : >{STATUS}; fi
tar -cf - {"workspace" if workspace else ""} {STATUS}
"""
