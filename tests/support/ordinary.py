"""Runs a command as `nobody`, for tests that run as root."""

import os
import pwd
import subprocess
import sys
from pathlib import Path

from tests.support import tools


def as_nobody(user, checkout):
    """A prefix for argv. Python, the checkout and the cache may lie in root's home, so those alone are shown."""
    nobody = pwd.getpwnam("nobody")
    subprocess.run(["chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", user.folder], check=True)
    needed = sorted(
        {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, checkout, tools.CACHE, user.folder)}
    )
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    argv = [tools.program("bwrap"), "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in sorted(closed):
        argv += ["--tmpfs", str(folder)]
    for path in needed:
        if closed & set(path.parents):
            argv += [word for folder in reversed(path.parents[:-1]) for word in ("--dir", str(folder))]
            argv += ["--bind", str(path), str(path)]
    return [*argv, tools.program("setpriv"), f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]


def prefix_for(who, user, checkout):
    if os.geteuid() == 0:
        return [] if who == "root" else as_nobody(user, checkout)
    return tools.unavailable("root") if who == "root" else []
