"""What the operator decides."""

import functools
import hashlib
import ipaddress
from collections.abc import Iterable

import attrs

from evx.core.codec import camel
from evx.core.errors import EvxError, suggestion

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
TERMS = """\
This service is run by your own team. Its operator can read everything that you save here.

Saved runs can hold prompts, source code and agents' answers. Save only what you may share with the operator.

Anyone who has the link to a website audit can read it. Audit only sites that you may test.

The service checks that a result agrees with itself. It does not attest that the run took place."""


@attrs.frozen(kw_only=True)
class Limits:
    account_bytes: int = 2 << 30
    service_bytes: int = 50 << 30
    transfer_bytes_per_day: int = 1 << 30
    requests_per_minute: int = 6000
    logins_per_minute: int = 20
    wrong_passwords_per_hour: int = 20
    tokens: int = 200
    audits_per_day: int = 100
    anonymous_audits_per_day: int = 0
    service_audits_per_day: int = 2000
    waiting_audits: int = 10
    service_waiting_audits: int = 200
    audit_workers: int = 2
    audit_lease_seconds: int = 20


@attrs.frozen(kw_only=True, slots=False)
class Settings:
    origin: str
    database: str
    networks: tuple[Network, ...] = ()  # Not public, and open to audits all the same.
    limits: Limits = Limits()
    terms: str = TERMS

    @functools.cached_property
    def terms_version(self) -> str:
        return hashlib.sha256(" ".join(self.terms.split()).encode()).hexdigest()[:12]


def limits_from(flags: Iterable[str]) -> Limits:
    names = {camel(name): name for name in attrs.fields_dict(Limits)}
    chosen = {}
    for flag in flags:
        name, _, value = (part.strip() for part in flag.partition("="))
        if name not in names:
            raise EvxError("usage", f'"{name}" is not a limit. {suggestion(name, names)}')
        least = int(name == "auditLeaseSeconds")
        if not (value.isdecimal() and len(value) <= 18 and int(value) >= least):
            raise EvxError("usage", f'The limit {name} takes a whole number from {least} up, not "{value}".')
        chosen[names[name]] = int(value)
    return Limits(**chosen)


def networks_from(flags: Iterable[str]) -> tuple[Network, ...]:
    try:
        return tuple(ipaddress.ip_network(flag.strip()) for flag in flags)
    except ValueError as error:
        raise EvxError("usage", f"--allow-network: {error}.", fix="Name a range such as 10.2.0.0/16.") from None
