"""The private history of each audited URL."""

from typing import Annotated

import fastapi

from evx.plugins.service.api.models import Moment, Reply
from evx.plugins.service.api.paging import PAGE, Cursor, Limit, Page, page
from evx.plugins.service.api.reports import Report, shown
from evx.plugins.service.api.routing import Caller, operation
from evx.plugins.service.calls import Call, Row
from evx.plugins.service.refusals import not_found
from evx.plugins.service.tables import reports, websites

Key = Annotated[str, fastapi.Path(pattern="^[0-9a-f]{32}$", description="The key of the website, from the list.")]


class Website(Reply):
    key: str
    site: str
    last_audit_at: Moment
    url: str


class History(Page[Report], Website):
    pass


@operation("GET /websites", "read", "A page of websites, the last audited first.")
def list_websites(call: Caller, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Website]:
    """List the websites that the account has audited.

    Each path and query is a website of its own. A fragment makes no difference.
    """
    return Page[Website](**page(call, websites, cursor, limit, _shown))


@operation("GET /websites/{key}", "read", "The website, and a page of its reports, newest first.")
def get_website(call: Caller, key: Key, cursor: Cursor = None, limit: Limit = PAGE) -> History:
    """Read the history of one website.

    It holds only the reports that this account asked for.
    """
    with call.reading() as db:
        if not (row := db.execute(call.own(websites).where(websites.c.key == key)).first()):
            raise not_found("website")
    history = page(call, reports, cursor, limit, shown, account_id=call.member.id, key=key)
    return History(**dict(_shown(call, row)), **history)


def _shown(call: Call, row: Row) -> Website:
    return Website.of(row, url=call.url(f"/websites/{row.key}"))
