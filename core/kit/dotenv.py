"""Credentials from a `.env` file."""

import os
from pathlib import Path

from evx.core.errors import EvxError


def load_dotenv(folder: Path = Path()) -> None:
    """What is exported already wins."""
    if (folder / ".env").is_file():
        import dotenv

        try:
            found = dotenv.dotenv_values(folder / ".env", encoding="utf-8-sig", interpolate=False)
        except UnicodeError:
            raise EvxError("file_unreadable", f"{folder / '.env'} is not UTF-8.", fix="Save it as UTF-8.") from None
        os.environ.update({name: value for name, value in found.items() if value and name not in os.environ})
