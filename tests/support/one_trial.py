"""`evx`, skipping every trial but the first. A real agent takes seconds, and most of its tests need only one."""

import sys

from evx.core.main import main
from evx.core.trial import Trial
from evx.plugins.experiments.job import ExperimentJob


def first_only(slot, run):
    return None if slot == run.plan.slots[0] else Trial.skipped(slot.id, "The test needs one trial.")


ExperimentJob.policies = lambda job, plan: [first_only]
sys.exit(main())
