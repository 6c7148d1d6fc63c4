"""Each kind of description, as the one list of operations."""

from importlib import import_module

from evx.core.errors import EvxError
from evx.core.kit.operations import Interface, Source


def describe_source(source: Source) -> Interface:
    interface: Interface = import_module(f"{__name__}.{source.kind}").read(source)
    if not interface.operations:
        raise EvxError("spec_empty", f"{interface.source} describes no operation.", fix="Name another description.")
    return interface
