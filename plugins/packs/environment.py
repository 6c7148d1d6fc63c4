"""What a pack needs from the environment, and what each surface is given of it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from evx.core.errors import EvxError
from evx.core.kit import credentials
from evx.core.kit.dotenv import load_dotenv as load_dotenv
from evx.core.kit.pack import Refreshable, TargetPack, to_data
from evx.core.kit.templates import Values, scope_value, variables
from evx.core.surface import Access


@attrs.frozen
class Need:
    name: str
    purpose: str
    surface: str | None = None  # None when every run needs it.
    required: bool = True
    aliases: tuple[str, ...] = ()

    @property
    def is_set(self) -> bool:
        return credentials.first_set([self.name, *self.aliases]) is not None


def needs(pack: TargetPack, surfaces: Sequence[str]) -> list[Need]:
    """Each variable once, for its first purpose."""
    found: dict[tuple[str, str | None], Need] = {}
    for need in (*_common_needs(pack), *(need for name in surfaces for need in _surface_needs(pack, name))):
        shared = found.get((need.name, None))
        if not shared or (need.required and not shared.required):
            found[need.name, need.surface] = need
    return list(found.values())


def require(pack: TargetPack, *, verifying: bool = False) -> None:
    """Read-backs can do with their own credential and without the agent's sandbox."""
    missing = [need for need in _common_needs(pack) if need.required and not need.is_set]
    if verifying:
        auth, used = pack.auth, variables([to_data(pack.connection), [to_data(task.oracles) for task in pack.tasks]])
        spare = {item.env for item in pack.sandbox_scope} - set(used)
        if auth and credentials.first_set([auth.verify_env, *auth.verify_env_aliases]):
            spare |= {auth.env, auth.refresh_token_env or "", auth.client_id_env or ""}
        missing = [need for need in missing if need.name not in spare]
    if names := list(dict.fromkeys(need.name for need in missing)):
        message = f"The pack needs {', '.join(names)}, which {'is' if len(names) == 1 else 'are'} not set."
        fix = "Set them in .env. `evx pack init` prints its lines."
        raise EvxError("variable_missing", message, fix=fix, details={"missing": names})


def stub(pack: TargetPack, found: Sequence[Need]) -> str:
    """Lines for `.env`. A variable that is set is commented out, so that appending them changes nothing."""
    lines = [f"# {' '.join(pack.name.split())}: use a disposable sandbox, never production."]
    for need in {need.name: need for need in found}.values():
        note = " Already set." if need.is_set else "" if need.required else " Optional."
        lines += [f"# {' '.join(need.purpose.split())}{note}", f"{'# ' * need.is_set}{need.name}="]
    return "\n" + "\n".join(lines)


def scope(pack: TargetPack) -> dict[str, str]:
    return {item.env: value for item in pack.sandbox_scope if (value := scope_value(item))}


def address_variables(pack: TargetPack) -> list[str]:
    return variables([pack.base_url, pack.headers, pack.auth and pack.auth.username])


def token_variable(pack: TargetPack, surface: str) -> str | None:
    """The name under which a surface gets its credential."""
    own = pack.surfaces.declared[surface].auth
    if own.kind != "inherit":
        return own.token_env or "ACCESS_TOKEN"
    return (pack.auth.env or "ACCESS_TOKEN") if pack.auth and pack.auth.type != "none" else None


def access(pack: TargetPack, surface: str, root: Path) -> Access:
    way = pack.surfaces.declared[surface]
    token, name = credentials.surface_token(way.auth, pack.auth), token_variable(pack, surface)
    values = Values(connection=pack.connection, variables={name: token} if name and token else {})
    env = {name: values.words(f"${{{name}}}") for name in address_variables(pack)} | scope(pack)
    options = to_data(way)
    options |= values.words({key: options[key] for key in options.keys() - {"install", "setup", "auth"}})
    return Access(
        product=pack.product,
        options=options,
        root=root,
        token=token,
        env={**env, **values.variables, **options.get("env", {})},
    )


def _common_needs(pack: TargetPack) -> Iterator[Need]:
    if (auth := pack.auth) and auth.type != "none":
        refreshes = bool(auth.refresh_token_env) and not (
            auth.env and credentials.first_set([auth.env, *auth.env_aliases])
        )
        if auth.env:
            yield Need(auth.env, "The API credential.", required=not refreshes, aliases=auth.env_aliases)
        yield from _oauth_needs(auth, None, refreshes)
        if auth.verify_env:
            yield Need(auth.verify_env, "A credential for read-backs alone.", None, False, auth.verify_env_aliases)
    for item in pack.sandbox_scope:
        yield Need(item.env, item.instructions or f"The sandbox's {item.name}.", required=item.required)
    if pack.sql_conn:
        yield Need(pack.sql_conn.connection_string_env, "The database URL, for read-backs.")
    described = {item.env for item in pack.sandbox_scope if item.required} | set(credentials.secret_names(pack))
    parts = [pack.connection, pack.health, pack.cleanup, [task for task in pack.tasks if task.counted]]
    for name in variables(to_data(parts)):
        if name not in described:
            yield Need(name, "The product's address." if name in variables(pack.base_url) else "The pack uses it.")


def _surface_needs(pack: TargetPack, surface: str) -> Iterator[Need]:
    way = pack.surfaces.declared[surface]
    if way.auth.kind == "token" and way.auth.token_env:
        purpose = way.auth.instructions or f"The credential of the {surface} surface."
        yield Need(way.auth.token_env, purpose, surface, aliases=way.auth.token_env_aliases)
    elif way.auth.kind == "oauth_app":
        yield from _oauth_needs(way.auth, surface, True)
    used = {key: value for key, value in to_data(way).items() if key not in ("install", "setup", "auth")}
    for name in variables(used):
        if name != token_variable(pack, surface):
            yield Need(name, f"The {surface} surface uses it.", surface)


def _oauth_needs(app: Refreshable, surface: str | None, required: bool) -> Iterator[Need]:
    for name, what in (
        (app.client_id_env, "client id"),
        (app.client_secret_env, "client secret"),
        (app.refresh_token_env, "refresh token"),
    ):
        if name:
            yield Need(name, f"The OAuth {what}.", surface, required)
