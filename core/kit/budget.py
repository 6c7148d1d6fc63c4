"""A limit on what a run may spend. The loop holds a trial back while the running ones might use up the rest."""

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.kit.prices import list_price
from evx.core.plan import Plan, Slot
from evx.core.record import Run
from evx.core.trial import Trial


def require_prices(plan: Plan) -> None:
    """Before any spend: a budget cannot be kept without knowing what a trial costs."""
    for arm in plan.arms if plan.limits.budget_usd is not None else ():
        if not getattr(registry.get("harness", arm.harness), "reports_usage", True):
            message = f"There is a budget, but the harness {arm.harness} does not report what it uses."
            raise EvxError("price_unknown", message, fix="Limit the number of trials instead.")
        if not arm.price and not list_price(arm.model or ""):
            what = f'the model "{arm.model}"' if arm.model else f"the default model of {arm.harness}"
            message = f"There is a budget, but the price of {what} is not known."
            raise EvxError("price_unknown", message, fix="Give the model's full name, or state its price.")


def within_budget(slot: Slot, run: Run) -> Trial | None:
    """An admit policy. A trial that ran and has no cost on record counts as the dearest so far."""
    budget, spend = run.plan.limits.budget_usd, run.spend
    if budget is None:
        return None
    if spend.unpriced and not spend.dearest:
        return Trial.skipped(slot.id, "No trial has reported its cost, so the budget cannot be kept.")
    if spend.at_most() >= budget:
        return Trial.skipped(slot.id, f"The budget of ${budget:,g} is spent.")
    return None
