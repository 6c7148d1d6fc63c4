"""A backend's spec, `name[:target][?key=value&...]`, and the settings that stand in for its parts."""

import math
import os
from typing import NamedTuple
from urllib.parse import parse_qsl

from evx.core.errors import EvxError, suggestion


class Spec(NamedTuple):
    name: str
    target: str
    options: dict[str, str]

    def number(self, key: str, default: float) -> float:
        try:
            value = float(self.options.get(key, default))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise bad_spec(f'The backend\'s {key} is "{self.options[key]}", which is not a number from 0 up.')
        return value

    def key(self, *own: str, required: bool = False) -> str | None:
        """From the variable that the spec names, or else from one that belongs to this service."""
        names = [self.options["apiKeyEnv"]] if "apiKeyEnv" in self.options else own
        found = variable(*names)
        if not found and (required or "apiKeyEnv" in self.options):
            message = f"The backend {self.name} needs a key, and {' or '.join(names)} is not set."
            raise EvxError("backend_key_missing", message, fix="Set it, or name the backend local, which needs none.")
        if found and not (found.isascii() and found.isprintable()):
            raise EvxError("backend_key_missing", f"{' or '.join(names)} holds a character that no key has.")
        return found


def parsed(text: str, *known: str) -> Spec:
    head, _, query = text.partition("?")
    name, _, target = head.partition(":")
    options = dict(parse_qsl(query, keep_blank_values=True))
    for key in options.keys() - known:
        raise bad_spec(f'The backend {name} has no setting "{key}". {suggestion(key, known)}')
    return Spec(name.lower(), target, options)


def variable(*names: str) -> str | None:
    return next((value for name in names if (value := os.environ.get(name, "").strip())), None)


def setting(name: str) -> str | None:
    """jevals' variables work too."""
    return variable(f"EVX_{name}", f"JEVALS_{name}")


def bad_spec(message: str) -> EvxError:
    return EvxError("backend_invalid", message, fix="Correct the backend's spec.")
