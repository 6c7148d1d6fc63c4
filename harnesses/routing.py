"""For agents that serve many vendors, whose `model` is spelled `provider/model`."""

import json
import math
import os
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.launch import Login, Provider
from evx.core.plan import Arm
from evx.harnesses.base import AgentCli

OWN = "evx"  # The provider that stands for a `baseUrl`. It speaks Chat Completions.
_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
_KEYS = {OWN: ("OPENAI_API_KEY",), "google": ("GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")}


class RoutingCli(AgentCli):
    def validate(self, arm: Arm) -> None:
        super().validate(arm)
        if not arm.model:
            raise ValueError(f"model is missing. {self.program} needs one, such as anthropic/claude-sonnet-5-5.")
        if not all(route(arm)):
            raise ValueError(f'model must be provider/model unless there is a baseUrl, not "{arm.model}".')

    def default_url(self, arm: Arm) -> str | None:
        return _URLS.get(route(arm)[0])

    def key_names(self, arm: Arm) -> tuple[str, ...]:
        provider = route(arm)[0]
        return _KEYS.get(provider, (f"{provider.upper().replace('-', '_')}_API_KEY",))


def route(arm: Arm) -> tuple[str, str]:
    """The provider and its name for the model."""
    provider, _, model = (arm.model or "").partition("/")
    return (OWN, arm.model or "") if arm.base_url else (provider, model)


def login_in(file: Path, place: str, arm: Arm) -> Login:
    """A file that has an entry for each provider: an OAuth login, or a key."""
    provider = route(arm)[0]

    def expiry(content: bytes) -> float:
        entry = json.loads(content)[provider]
        return float(entry["expires"]) / 1000 if entry["type"] == "oauth" else math.inf

    def access(content: bytes) -> Provider:
        if key := json.loads(content)[provider].get("key"):
            return Provider(key=os.environ.get(key, key))  # Pi's may be the name of a variable.
        message = f"The {provider} subscription of {arm.harness} works only with its tokens beside the agent."
        fix = 'Name an API key in `apiKeyEnv`, or do without isolation: "execution": {"kind": "local"}.'
        raise EvxError("login_not_isolable", message, fix=fix)

    return Login(file=file, place=place, expiry=expiry, access=access)
