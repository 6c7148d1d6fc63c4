"""Listening, and serving until told to stop."""

import contextlib
import functools
import socket
import ssl
from pathlib import Path

import uvicorn
from uvicorn.supervisors import Multiprocess

from evx.core.errors import EvxError
from evx.plugins.service.app import create_app
from evx.plugins.service.settings import Settings


def listen(host: str, port: int) -> socket.socket:
    """From now on a connection waits for the server, so its address can be announced."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        message = f"Cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}."
        raise EvxError("address_unavailable", message, fix="Name another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def check_certificate(certificate: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        message = f"{certificate} and its key cannot be used: {error.strerror or error}."
        raise EvxError("certificate_invalid", message, fix="Name PEM files, with a key that has no password.") from None


def serve(
    settings: Settings, listener: socket.socket, certificate: Path, key: Path | None, workers: int, proxies: list[str]
) -> None:
    config = uvicorn.Config(
        functools.partial(create_app, settings),
        factory=True,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        workers=workers,
        proxy_headers=bool(proxies),
        forwarded_allow_ips=proxies,
        ws="none",
        log_level="warning",
        access_log=False,  # Paths hold invitations and the links of reports.
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
    )
    with contextlib.suppress(KeyboardInterrupt):
        if workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run([listener])
