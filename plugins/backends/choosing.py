"""The backend that the environment names. A key that other programs use too never starts a paid one."""

from evx.core.asking import Backend, open_backend
from evx.core.errors import EvxError
from evx.plugins.backends.specs import setting, variable

_SHARED_KEYS = {
    "AI_GATEWAY_API_KEY": "vercel",
    "VERCEL_OIDC_TOKEN": "vercel",
    "OPENROUTER_API_KEY": "openrouter:MODEL",
    "OPENAI_API_KEY": "openai:MODEL",
}


def chosen(backend: Backend | str | None) -> Backend:
    if backend is not None and not isinstance(backend, str):
        return backend
    hints = {
        "jev": variable("TYPESAFE_API_KEY"),
        "vercel": setting("VERCEL_MODEL"),
        "kev": variable("KEV_BASE_URL"),
        "llm": setting("LLM_MODEL"),
    }
    if spec := backend or setting("BACKEND") or next((name for name, hint in hints.items() if hint), None):
        return open_backend(spec)
    paid = next((f" To spend on {key}, name {spec}." for key, spec in _SHARED_KEYS.items() if variable(key)), "")
    fix = f"Give --backend or set EVX_BACKEND. The backend local needs no key.{paid}"
    raise EvxError("backend_missing", "No backend is named.", fix=fix)
