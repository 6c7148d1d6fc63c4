"""A cloud machine cannot reach the supervisor, so the service's firewall stands in for the gateway and the proxy."""

import ipaddress
from collections.abc import Collection, Iterable, Mapping
from urllib.parse import urlsplit

import attrs

from evx.core.errors import EvxError
from evx.core.kit.urls import is_loopback
from evx.core.launch import Provider
from evx.core.plan import Arm
from evx.plugins.sandboxes.network.gateway import STAND_IN
from evx.plugins.sandboxes.network.hosts import split

_USE_CONTAINER = 'To reach it through this machine, use a container: "execution": {"kind": "docker", ...}.'


@attrs.frozen(kw_only=True)
class Egress:
    provider: Provider  # What the agent is told.
    names: tuple[str, ...]  # The hosts that it may reach.
    headers: Mapping[str, Mapping[str, str]] = attrs.field(repr=False)  # By host, for the firewall to set.


def egress(arm: Arm, provider: Provider, hosts: Iterable[str], ports: Collection[int]) -> Egress:
    """`ports` are those on which the service can tell one host from another."""
    if provider.login:
        message = f"A subscription login is not sent to {arm.sandbox}."
        raise EvxError("login_not_isolable", message, fix="Name an API key in `apiKeyEnv`.")
    url = urlsplit(provider.url or "")
    model = [f"{url.hostname}:{url.port or (443 if url.scheme == 'https' else 80)}"] if url.hostname else []
    names = tuple(dict.fromkeys(_filterable(host, arm.sandbox, ports) for host in (*model, *hosts)))
    if not (provider.key and provider.key_env) or arm.sandbox_options.get("sendKey"):
        return Egress(provider=provider, names=names, headers={})
    if url.scheme != "https":
        message = f"{arm.sandbox} can keep {provider.key_env} from the agent only for a known https address."
        fix = 'Give an https `baseUrl`, or let the agent read the key with "sendKey": true in `execution`.'
        raise EvxError("key_not_isolable", message, fix=fix)
    return Egress(provider=attrs.evolve(provider, key=STAND_IN), names=names, headers={names[0]: _headers(provider)})


def _filterable(host: str, service: str, ports: Collection[int]) -> str:
    name, port = split(host)
    if is_loopback(name):
        raise EvxError("host_unreachable", f"{service} cannot reach {host}, which is this machine.", fix=_USE_CONTAINER)
    if _is_address(name) or (port and port not in ports):
        message = f"{service} filters by name, on port {' or '.join(map(str, ports))}, and cannot single out {host}."
        raise EvxError("host_unreachable", message, fix=_USE_CONTAINER)
    return name


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _headers(provider: Provider) -> dict[str, str]:
    """The firewall cannot see which header the agent uses. A variable of the user's own naming could mean either."""
    name, key = provider.key_env or "", provider.key or ""
    bearer, plain = {"Authorization": f"Bearer {key}"}, {"x-api-key": key}
    if name.endswith("_TOKEN") and name.startswith(("ANTHROPIC_", "CLAUDE_")):
        return bearer
    if name == "ANTHROPIC_API_KEY" or urlsplit(provider.url or "").hostname == "api.anthropic.com":
        return plain
    return bearer if name.startswith(("OPENAI_", "CODEX_", "OPENROUTER_")) else bearer | plain
