"""A resolved Compose file: what in it would join a trial to the host or to other trials, and the copy that does not."""

import copy
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evx.plugins.sandboxes.containers.sandbox import NO_PROXIES, idle

Json = dict[str, Any]
INVALID = "compose_invalid"
_BUILD_KEYS = {"context", "dockerfile", "target", "args"}
_NAMESPACES = ("network_mode", "pid", "ipc", "uts", "userns_mode", "cgroup")
_HOST_ACCESS = ("privileged", "devices", "use_api_socket", "external_links", "provider")


def leaks(model: Json, root: Path) -> Iterator[str]:
    for kind in ("networks", "volumes"):
        for name, part in model.get(kind, {}).items():
            custom = part.get("driver", "bridge") not in ("bridge", "local") or "device" in part.get("driver_opts", ())
            if part.get("external") or custom:
                yield f"{kind}.{name} would be shared between trials. Declare a plain one."
    for name, service in model["services"].items():
        place = f"services.{name}"
        for key in _NAMESPACES:
            if (value := service.get(key, "none")).partition(":")[0] not in ("none", "service", "private", "shareable"):
                yield f'{place}.{key} cannot be "{value}", which leads out of the trial.'
        yield from (f"{place}.{key} leads out of the trial." for key in _HOST_ACCESS if service.get(key))
        yield from (f"{place}.build.{key} is not supported." for key in service.get("build", {}).keys() - _BUILD_KEYS)
        for mount in unescaped(service.get("volumes", [])):
            if mount["type"] == "bind" and (problem := _exposure(mount, root)):
                yield f"{place} mounts {mount['source']}, which {problem}"


def names(model: Json) -> tuple[str, ...]:
    """All by which services know each other."""
    found = []
    for name, service in model["services"].items():
        found += [name, service.get("container_name"), service.get("hostname")]
        found += [
            alias for joined in service.get("networks", {}).values() for alias in (joined or {}).get("aliases", ())
        ]
    return tuple(filter(None, found))


def for_trial(model: Json, own: str, labels: Mapping[str, str], seconds: int) -> Json:
    """Without the fixed names and published ports that two trials could not both have."""
    model = copy.deepcopy(model)
    networks, volumes, services = (model.get(kind, {}).values() for kind in ("networks", "volumes", "services"))
    for part in (*networks, *volumes, *services):
        part["labels"] = {**part.get("labels", {}), **labels}
        part.pop("name", None)
    for network in networks:
        network["internal"] = True
    for service in services:
        if alias := service.pop("container_name", None):
            for name, joined in service.get("networks", {}).items():
                service["networks"][name] = {**(joined or {}), "aliases": [*(joined or {}).get("aliases", ()), alias]}
        service |= {"ports": [], "restart": "no", "pull_policy": "never", "stop_signal": "SIGKILL"}
        service["environment"] = NO_PROXIES | service.get("environment", {})
    agent = model["services"][own]
    if not (agent.get("command") or agent.get("entrypoint")):  # An image's own is often a shell, which ends at once.
        agent |= {"entrypoint": ["sh", "-c", idle(seconds).replace("$", "$$")], "command": []}
    return model


def unescaped(value: Any) -> Any:
    """Compose doubles each dollar sign, so that its output can be read again."""
    return json.loads(json.dumps(value).replace("$$", "$"))


def _exposure(mount: Json, root: Path) -> str | None:
    source = Path(mount["source"]).resolve()
    if not (source.is_file() or source.is_dir()):
        return "is no file or folder."
    if root.is_relative_to(source) or Path.home().resolve().is_relative_to(source):
        return "holds the verifier or your home. Mount a folder with only what the service needs."
    return None if mount.get("read_only") else "trials could write to. Add `:ro`, or use a named volume."
