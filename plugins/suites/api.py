"""The one list of public names. Import them from `evx.plugins.suites`."""

from evx.core.trace import Price, Usage
from evx.plugins.suites.assertions import Assertion, Unavailable
from evx.plugins.suites.attempt import Attempt, Conversation
from evx.plugins.suites.declarations import Agent, Config, Experiment, Group, Http, Judge, Mcp, evaluation
from evx.plugins.suites.layers import (
    Layer,
    Plugin,
    command,
    confined_sandbox,
    docker_compose_sandbox,
    docker_image_sandbox,
    dockerfile_sandbox,
    e2b_sandbox,
    local_sandbox,
    shell,
    vercel_sandbox,
)
from evx.plugins.suites.lifecycle import Context
from evx.plugins.suites.matchers import Matcher, contains, equals, matches, satisfies, similar_to
from evx.plugins.suites.own_agents import Call, Reply, Request
from evx.plugins.suites.scopes import Turn

__all__ = [
    "Agent",
    "Assertion",
    "Attempt",
    "Call",
    "Config",
    "Context",
    "Conversation",
    "Experiment",
    "Group",
    "Http",
    "Judge",
    "Layer",
    "Matcher",
    "Mcp",
    "Plugin",
    "Price",
    "Reply",
    "Request",
    "Turn",
    "Unavailable",
    "Usage",
    "command",
    "confined_sandbox",
    "contains",
    "docker_compose_sandbox",
    "docker_image_sandbox",
    "dockerfile_sandbox",
    "e2b_sandbox",
    "equals",
    "evaluation",
    "local_sandbox",
    "matches",
    "satisfies",
    "shell",
    "similar_to",
    "vercel_sandbox",
]
