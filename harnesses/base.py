"""What the agent CLIs have in common: finding the program, its version, its credential and its environment."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from evx.core.errors import EvxError
from evx.core.launch import Login, Provider, Setting, environment
from evx.core.plan import Arm, rooted
from evx.core.process import Command, Exit, Runner, locate
from evx.core.trial import Ending

KEY = "EVX_MODEL_KEY"  # For agents that let their configuration name the variable.
NO_KEY = "evx-no-key"  # Agents insist on a key even for a server that wants none.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NETWORK = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy")
_TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")


class AgentCli:
    """A subclass adds `command` and `decode`, and says where its model and its login are."""

    program: str
    package: str  # On npm.
    efforts: tuple[str, ...] = ()  # Empty when they depend on the model.
    inherited: tuple[str, ...] = ()
    attaches_mcp = True
    can_be_read_only = True
    skills_folder = ".agents/skills"  # In the workspace.

    def default_url(self, arm: Arm) -> str | None:
        raise NotImplementedError

    def key_names(self, arm: Arm) -> tuple[str, ...]:
        raise NotImplementedError

    def login(self, arm: Arm) -> Login | None:
        """Where the user's login would be."""
        return None

    def validate(self, arm: Arm) -> None:
        if arm.effort and self.efforts and arm.effort not in self.efforts:
            raise ValueError(f'effort cannot be "{arm.effort}". {self.program} takes {", ".join(self.efforts)}.')

    def check(self, arm: Arm, root: str) -> str:
        argv = rooted(arm.argv, root) or (self.program,)
        if not locate(argv[0], root, os.environ):
            fix = ["npm", "install", "--global", self.package]
            raise EvxError("agent_missing", f"{argv[0]} is not installed, or is not on PATH.", fix=fix)
        exit = self.probe(arm, root, "--version")
        if exit.ending is not Ending.FINISHED:
            message = f"`{argv[0]} --version`, with an empty home, {exit.explained()}"
            raise EvxError("agent_broken", message, fix="Put the program itself on PATH, with the Node that it needs.")
        said = exit.stdout.tail() or exit.stderr.tail()
        return found[0] if (found := re.search(r"\d+\.\d+\S*", said)) else "unknown"

    def probe(self, arm: Arm, root: str, *arguments: str) -> Exit:
        """Run the program with an empty home, for something that costs nothing."""
        with tempfile.TemporaryDirectory(prefix="evx-probe-") as folder:
            argv = (*(rooted(arm.argv, root) or (self.program,)), *arguments)
            command = Command(argv=argv, cwd=folder, env=environment(arm, f"{folder}/", f"{folder}/"))
            return Runner(folder=Path(folder)).run(command, 120)

    def provider(self, arm: Arm) -> Provider:
        """A key that the arm names; else the login, so that a stray key is not billed; else the usual variable.

        With a `baseUrl` the key comes first, and the login goes to no other machine than its vendor's or this one.
        """
        url = arm.base_url or self.default_url(arm)
        usual = self.key_names(arm)
        named = [arm.api_key_env] if arm.api_key_env else [name for name in usual if name in arm.env]
        key_env = next((name for name in named or usual if os.environ.get(name, "").strip()), None)
        may_sign_in = not arm.base_url or (not key_env and urlsplit(arm.base_url).hostname in _LOOPBACK)
        if not named and may_sign_in and (login := self._usable_login(arm)):
            return Provider(url=url, login=login)
        if key_env:
            return Provider(url=url, key=os.environ[key_env].strip(), key_env=key_env)
        if arm.base_url and not named:
            return Provider(url=url, key=NO_KEY)
        wanted = " or ".join(named or usual)
        if named:
            raise EvxError("credential_missing", f"{wanted} is not set.", fix=f"Export {wanted}.")
        message = f"{self.program} is not signed in, and {wanted} is not set."
        raise EvxError("credential_missing", message, fix=f"Sign in with {self.program}, or export {usual[0]}.")

    def start(self, setting: Setting, flags: Iterable[str], env: dict[str, str]) -> Command:
        """The prompt goes to stdin: in argv it would be cut at 128 KB, and show in every process list."""
        network = {name: os.environ[name] for name in (*_NETWORK, *_TRUST) if name in os.environ}
        direct = ",".join(filter(None, (network.get("NO_PROXY") or network.get("no_proxy"), *_LOOPBACK)))
        network = {} if setting.confined else network | {"NO_PROXY": direct, "no_proxy": direct}
        argv = (*(setting.argv or (self.program,)), *flags)
        return Command(
            argv=argv, cwd=setting.workspace, env={**network, **setting.env, **env}, stdin=setting.prompt.encode()
        )

    def _usable_login(self, arm: Arm) -> Login | None:
        login = self.login(arm)
        try:
            return login if login and login.expiry(login.file.read_bytes()) >= 0 else None
        except (OSError, ValueError, LookupError, TypeError):
            return None


def user_folder(variable: str, default: str) -> Path:
    """A folder of the user's own that a variable may have moved out of the home."""
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def with_version(url: str) -> str:
    """OpenAI clients expect `/v1` in the base URL. One that has any other path is taken as it is."""
    url = url.rstrip("/")
    return url if urlsplit(url).path else f"{url}/v1"


def without_version(url: str) -> str:
    """Anthropic clients add `/v1` themselves."""
    return url.rstrip("/").removesuffix("/v1")
