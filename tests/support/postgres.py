"""A real PostgreSQL server."""

import contextlib
import subprocess
from pathlib import Path

from tests.support import servers, tools


@contextlib.contextmanager
def running_postgres():
    """Gives its URL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    programs, port = programs.parent if programs else tools.from_conda("postgresql=17"), str(servers.free_port())
    with servers.data_folder("postgres") as folder:
        # initdb looks its user up, and every system knows `nobody`.
        ordinary = [word.replace("1000", "65534") for word in servers.ORDINARY]
        create = [*ordinary, programs / "initdb", "-D", "data", "-U", "evx", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, cwd=folder, env={}, check=True, capture_output=True)
        argv = [*ordinary, programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]
        ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
        with servers.serving(argv, folder, {}, lambda: not subprocess.run(ready).returncode):
            yield f"postgres://evx@127.0.0.1:{port}/postgres"
