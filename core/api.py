"""The one list of the kernel's public names. Import them from `evx.core`."""

from evx.core.asking import Ask, Backend, Question, Reply, TooLong, open_backend
from evx.core.asking.protocol import Opener
from evx.core.errors import EvxError
from evx.core.execution import Listener, Update, execute, preflight
from evx.core.hookspecs import Subcommand, hookimpl
from evx.core.judging import Site, Subject, Verifier, judge
from evx.core.launch import Login, McpServer, Observation, Provider, Provision, Setting, Stage
from evx.core.plan import Arm, Check, Limits, Plan, Slot, Task
from evx.core.process import Command, Exit, Runner
from evx.core.protocols import Harness, Job, Sandbox, Session
from evx.core.record import Record, Run
from evx.core.redaction import Redactor, Span
from evx.core.store import Store
from evx.core.surface import Access, Action, Conduct, Equipment, Offer, Surface, Use
from evx.core.trace import Event, Trace, Usage
from evx.core.trial import Ending, Status, Trial, Verdict, Wait
from evx.core.workers import Executor, Sitting, WorkerLost, Workers, clear, open_workshop
from evx.core.workshop import Order, Workshop

__all__ = [
    "Access",
    "Action",
    "Arm",
    "Ask",
    "Backend",
    "Check",
    "Command",
    "Conduct",
    "Ending",
    "Equipment",
    "Event",
    "EvxError",
    "Executor",
    "Exit",
    "Harness",
    "Job",
    "Limits",
    "Listener",
    "Login",
    "McpServer",
    "Observation",
    "Offer",
    "Opener",
    "Order",
    "Plan",
    "Provider",
    "Provision",
    "Question",
    "Record",
    "Redactor",
    "Reply",
    "Run",
    "Runner",
    "Sandbox",
    "Session",
    "Setting",
    "Site",
    "Sitting",
    "Slot",
    "Span",
    "Stage",
    "Status",
    "Store",
    "Subcommand",
    "Subject",
    "Surface",
    "Task",
    "TooLong",
    "Trace",
    "Trial",
    "Update",
    "Usage",
    "Use",
    "Verdict",
    "Verifier",
    "Wait",
    "WorkerLost",
    "Workers",
    "Workshop",
    "clear",
    "execute",
    "hookimpl",
    "judge",
    "open_backend",
    "open_workshop",
    "preflight",
]
