"""The programs and MCP servers that an arm gives its agent, in its options `bin` and `mcp`."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import attrs

from evx.core.errors import EvxError
from evx.core.launch import McpServer, Provision
from evx.core.plan import Arm, rooted
from evx.plugins.sandboxes.confined.view import files_named, installation
from evx.plugins.sandboxes.network.pages import origin_of


def equipped(provision: Provision, arm: Arm, root: str) -> Provision:
    if not arm.options:
        return provision
    folders = [Path(root, folder) for folder in arm.options.get("bin", ())]
    search = os.pathsep.join([*map(str, folders), provision.env.get("PATH") or os.environ.get("PATH", os.defpath)])
    attached = servers(arm, root)
    programs = [str(file) for folder in folders for file in folder.iterdir() if file.is_file()]
    programs += [server.argv[0] for server in attached if server.argv]
    paths = [*folders, *(path for program in programs for path in installation(program, search))]
    paths += [path for server in attached for path in files_named(server.argv)]
    hosts = [f"{urlsplit(server.url).hostname}:{origin_of(server.url)[1]}" for server in attached if server.url]
    return attrs.evolve(
        provision,
        env={**provision.env, "PATH": search},
        mcp=(*provision.mcp, *attached),
        paths=(*provision.paths, *dict.fromkeys(map(str, paths))),
        hosts=(*provision.hosts, *hosts),
    )


def servers(arm: Arm, root: str) -> list[McpServer]:
    return [
        McpServer(
            name=name,
            argv=rooted(spec["argv"] or (), root),
            env={variable: _value(variable, name) for variable in spec["env"]},
            url=spec["url"],
            headers={"Authorization": f"Bearer {_value(spec['tokenEnv'], name)}"} if spec["tokenEnv"] else {},
        )
        for name, spec in arm.options.get("mcp", {}).items()
    ]


def _value(variable: str, server: str) -> str:
    if variable not in os.environ:
        message = f"The MCP server {server} needs {variable}, which the environment does not have."
        raise EvxError("variable_missing", message, fix=f"Export {variable}.")
    return os.environ[variable]
