"""The pricing trial: for seven days the operator sees what audits would cost. No money moves."""

import time
from typing import Literal

from evx.core.errors import EvxError
from evx.plugins.service.api.models import Moment, PathId, Reply, about
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row
from evx.plugins.service.quotas import DAY
from evx.plugins.service.tables import accounts, charges

PRICE_USD = 0.01
_TRIAL_SECONDS = 7 * DAY


class Charge(Reply):
    report_id: str
    status: Literal["reserved", "settled", "released"] = about("Only a completed report is settled.")
    amount_usd: float = PRICE_USD
    cash: Literal[False] = False
    created_at: Moment


@operation("GET /billing/audits", "read", "A page of charges, newest first.")
def list_charges(call: Caller, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Charge]:
    """List the charges of the pricing trial.

    They are on paper only, and outlast their reports.
    """
    return Page[Charge](**page(call, charges, cursor, limit, _shown))


@operation("GET /billing/audits/{id}", "read", "What became of the amount that was reserved.")
def get_charge(call: Caller, id: PathId) -> Charge:
    """Read the charge for one report.

    Only audits that were admitted during the pricing trial have one.
    """
    with call.reading() as db:
        return _shown(call, call.find(db, charges, id, "charge"))


def start_trial(call: Call) -> None:
    """Only the web app offers it, so that no script starts it by accident."""
    first = accounts.update().where(accounts.c.id == call.member.id, accounts.c.trial_ends_at.is_(None))
    with call.writing() as db:
        if not db.execute(first.values(trial_ends_at=time.time() + _TRIAL_SECONDS)).rowcount:
            raise EvxError("conflict", "This account has had its pricing trial.")


def _shown(call: Call, row: Row) -> Charge:
    return Charge.of(row, report_id=row.id)
