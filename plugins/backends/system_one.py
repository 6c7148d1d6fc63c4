"""Decision models behind HTTP: Jev at TypeSafe or through Vercel's gateway, Kev, and any System One server."""

from collections.abc import Mapping
from typing import Any

from evx.core.asking import Question, Reply
from evx.core.asking.protocol import Opener
from evx.core.hookspecs import hookimpl
from evx.core.kit import urls
from evx.plugins.backends.remote import SETTINGS, Remote, bearer, figure
from evx.plugins.backends.specs import Spec, parsed, setting, variable
from evx.plugins.backends.wire import from_wire, to_wire

_SECONDS = 15
_PATH = "/v1/systemone"
_JEV_DOLLARS = 0.042 / 1e6  # For a token of input. Output is free.


class SystemOne(Remote):
    def __init__(self, spec: Spec, name: str, root: str, model: str, headers: Mapping[str, str], price: float | None):
        url = root.rstrip("/").removesuffix(_PATH).removesuffix("/v1") + _PATH
        super().__init__(spec, name, url, headers, _SECONDS)
        self._model, self._price = model, price

    def answer(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Reply:
        asked = {id: to_wire(question) for id, question in questions.items()}
        reply = self.post({"model": self._model, "state": state, "questions": asked})
        return _priced(reply, questions, ("input_tokens", "output_tokens"), self._price)


class Gateway(Remote):
    def __init__(self, text: str) -> None:
        spec = parsed(text, *SETTINGS)
        key = spec.key("AI_GATEWAY_API_KEY", "VERCEL_OIDC_TOKEN", required=True)
        model = spec.target or setting("VERCEL_MODEL") or "typesafe-ai/jev"
        headers = bearer(key) | {
            "ai-gateway-protocol-version": "0.0.1",
            "ai-gateway-auth-method": "oidc" if key == variable("VERCEL_OIDC_TOKEN") else "api-key",
            "ai-evaluation-model-specification-version": "4",
            "ai-model-id": model,
            **({"ai-gateway-team": team} if (team := variable("VERCEL_TEAM")) else {}),
        }
        root = variable("AI_GATEWAY_BASE_URL") or "https://ai-gateway.vercel.sh/v4/ai"
        super().__init__(spec, f"vercel:{model}", f"{root.rstrip('/')}/evaluation-model", headers, _SECONDS)
        self._price = _JEV_DOLLARS if model.startswith("typesafe-ai/jev") else None

    def answer(self, state: Mapping[str, Any], questions: Mapping[str, Question]) -> Reply:
        asked = {id: to_wire(question, "boolean") for id, question in questions.items()}
        options = {"gateway": {"zeroDataRetention": True}}
        reply = self.post({"state": state, "questions": asked, "providerOptions": options})
        return _priced(reply, questions, ("inputTokens", "outputTokens"), self._price)


def _priced(reply: Any, questions: Mapping[str, Question], keys: tuple[str, str], price: float | None) -> Reply:
    read, written = (figure(reply.get("usage"), key) for key in keys)
    return Reply(from_wire(reply, questions), read, written, None if None in (read, price) else read * price)


def _jev(text: str) -> SystemOne:
    spec = parsed(text, *SETTINGS)
    model = spec.target or variable("TYPESAFE_MODEL", "TYPESAFE_DEFAULT_MODEL") or "jev-latest"
    headers = bearer(spec.key("TYPESAFE_API_KEY", required=True)) | {"X-Data-Retention": "zero"}
    root = variable("TYPESAFE_BASE_URL") or "https://api.typesafe.ai"
    return SystemOne(spec, f"jev:{model}", root, model, headers, _JEV_DOLLARS)


def _kev(text: str) -> SystemOne:
    """KEV_API_KEY belongs to the server at KEV_BASE_URL, if there is one."""
    spec = parsed(text, "model", *SETTINGS)
    usual = variable("KEV_BASE_URL")
    root = _with_scheme(spec.target.removeprefix("//") or usual or "localhost:8009")
    own = not usual or urls.origin(root) == urls.origin(_with_scheme(usual))
    headers = bearer(spec.key(*["KEV_API_KEY"] * own) or "local")
    return SystemOne(spec, f"kev {urls.public(root)}", root, spec.options.get("model", "kev-latest"), headers, None)


def _with_scheme(address: str) -> str:
    return address if urls.is_url(address) else f"http://{address}"


def _any_server(text: str) -> SystemOne:
    spec = parsed(text, "model", *SETTINGS)
    root = f"{spec.name}:{spec.target}"
    headers = bearer(spec.key() or "local")
    return SystemOne(spec, urls.public(root), root, spec.options.get("model", "jev-latest"), headers, None)


@hookimpl
def evx_backend(name: str) -> Opener:
    openers: dict[str, Opener] = {"jev": _jev, "typesafe": _jev, "vercel": Gateway, "kev": _kev}
    return openers.get(name, _any_server)
