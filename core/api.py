"""The one list of public names. Import them from `evx.core`."""

from evx.core.errors import EvxError
from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.judging import Backend, Question, Site, Subject, Verifier, judge
from evx.core.launch import Login, McpServer, Observation, Provider, Setting, Stage
from evx.core.plan import Arm, Check
from evx.core.process import Command, Exit, Runner
from evx.core.protocols import Harness, Sandbox, Session
from evx.core.redaction import Redactor, Span
from evx.core.trace import Event, Trace, Usage
from evx.core.trial import Ending, Status, Verdict

__all__ = [
    "Arm",
    "Backend",
    "Check",
    "Command",
    "Ending",
    "Event",
    "EvxError",
    "Exit",
    "Harness",
    "Login",
    "McpServer",
    "Observation",
    "Provider",
    "Question",
    "Redactor",
    "Runner",
    "Sandbox",
    "Session",
    "Setting",
    "Site",
    "Span",
    "Stage",
    "Status",
    "Subcommand",
    "Subject",
    "Trace",
    "Usage",
    "Verdict",
    "Verifier",
    "hookimpl",
    "judge",
]
