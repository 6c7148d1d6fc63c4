"""What `evx judge` prints. It loads neither typer nor attrs."""

import json
from typing import Any

from evx.core.kit.terminal import print_text


def respond(document: Any, text: object, as_json: bool) -> None:
    """The keys are spelt as jevals spells them."""
    if as_json:
        print(json.dumps(document, indent=2, default=str))
    else:
        print_text(str(text))
