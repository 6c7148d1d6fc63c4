"""Applies the redactors to whatever leaves a record."""

from evx.core.kit.redaction.applying import Copy, Redaction
from evx.core.screening import OMITTED
from evx.core.screening.masking import Withheld

__all__ = ["OMITTED", "Copy", "Redaction", "Withheld"]
