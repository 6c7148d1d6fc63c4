"""A made-up user whose commands run in the test's own process, for the many that need no process of their own."""

import contextlib
import functools
import io
import os
import subprocess
import sys
from unittest import mock

from evx.core import main
from evx.core.kit import http
from tests.support.user import User


@functools.cache
def _trust_for(file):
    """evx loads its certificates once in a process."""
    return functools.cache(http._trust.__wrapped__)


class Insider(User):
    def run(self, *arguments, **options):
        if options:
            return super().run(*arguments, **options)
        argv = ["evx", *map(str, arguments)]
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            mock.patch.object(http, "_trust", _trust_for(self.env.get("SSL_CERT_FILE"))),
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch.object(sys, "argv", argv),
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            status = main.main()
        return subprocess.CompletedProcess(argv, status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
