"""Applies the redactors to whatever leaves a record."""

from evx.core.kit.redaction.applying import OMITTED, Copy, Redaction
from evx.core.kit.redaction.masking import Withheld

__all__ = ["OMITTED", "Copy", "Redaction", "Withheld"]
