"""`evx experiment run`, cut to the first trial. A real agent takes seconds, and most of its tests need only one."""

import sys
from pathlib import Path

import attrs

from evx.core.execution import execute
from evx.core.record import Record
from evx.plugins.experiments.manifest import read_manifest
from evx.plugins.experiments.planning import make_plan

path, output = map(Path, sys.argv[1:])


def first_only(store):
    plan = make_plan(read_manifest(path), path, store)
    return attrs.evolve(plan, slots=plan.slots[:1])


with Record.drafting(output, first_only) as record:
    pass
execute(record)
