"""A scripted model on loopback, for testing with real agent CLIs at no cost."""

from evx.plugins.testing.script import Call, Mcp, Read, Refuse, Request, Say, Shell, Step
from evx.plugins.testing.server import ScriptedModel

__all__ = ["Call", "Mcp", "Read", "Refuse", "Request", "Say", "ScriptedModel", "Shell", "Step"]
