"""The certificate that the service makes for itself."""

import datetime
from pathlib import Path
from typing import NamedTuple

import certifi
import trustme
from cryptography import x509

from evx.core.kit.files import save

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_LIFE = datetime.timedelta(days=820)  # Apple's systems refuse one that lasts over 825.


class Certificate(NamedTuple):
    server: Path  # With its key.
    authority: Path
    bundle: Path  # The authority and the public ones: SSL_CERT_FILE replaces a program's trust, and agents inherit it.


def own_certificate(folder: Path, host: str) -> Certificate:
    """The authority's key is never kept, so trusting it trusts nothing but this one certificate."""
    files = Certificate(folder / "server.pem", folder / "ca.pem", folder / "trust.pem")
    now = datetime.datetime.now(datetime.UTC)
    if not (files.authority.exists() and files.server.exists() and _serves(files.server, host, now)):
        authority = trustme.CA(
            path_length=0, organization_name="evx serve", organization_unit_name=f"{host[:40]} {now:%F %T}"
        )
        period = {"not_before": now - datetime.timedelta(days=1), "not_after": now + _LIFE}
        leaf = authority.issue_cert(*{host, *_LOOPBACK}, organization_name="evx serve", **period)  # type: ignore[arg-type]
        files.server.unlink(missing_ok=True)
        save(files.authority, authority.cert_pem.bytes())
        save(files.server, leaf.private_key_and_cert_chain_pem.bytes())
    save(files.bundle, Path(certifi.where()).read_bytes() + b"\n" + files.authority.read_bytes())
    return files


def _serves(path: Path, host: str, now: datetime.datetime) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        return False
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return host in [str(name.value) for name in names] and certificate.not_valid_after_utc > now
