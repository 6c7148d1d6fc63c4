"""Credentials from a `.env` file."""

import io
import os
from pathlib import Path

from evx.core.errors import EvxError
from evx.core.text import decoded


def load_dotenv(folder: Path = Path()) -> None:
    """What is exported already wins."""
    if (folder / ".env").is_file():
        import dotenv

        try:
            text = decoded((folder / ".env").read_bytes())
        except UnicodeError:
            raise EvxError("file_unreadable", f"{folder / '.env'} is not UTF-8.", fix="Save it as UTF-8.") from None
        found = dotenv.dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
        os.environ.update({name: value for name, value in found.items() if value and name not in os.environ})
