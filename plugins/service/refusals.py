"""Every error code of the service, with its HTTP status."""

import math

from evx.core.errors import EvxError

_CODES = {
    400: ("cursor_invalid",),
    401: ("not_authenticated", "token_invalid", "token_expired", "login_failed"),
    403: ("scope_required", "terms_required", "quota_exceeded", "operator_required", "cross_site"),
    404: ("not_found",),
    405: ("method_not_allowed",),
    408: ("too_slow",),
    409: (
        "conflict",
        "result_exists",
        "result_missing",
        "manifest_mismatch",
        "trace_conflict",
        "report_not_completed",
    ),
    413: ("too_large",),
    422: (
        "request_invalid",
        "manifest_invalid",
        "result_invalid",
        "report_invalid",
        "schema_unsupported",
        "trace_invalid",
        "url_invalid",
        "address_ineligible",
        "comparison_invalid",
    ),
    429: ("rate_limited", "daily_limit", "queue_full"),
    500: ("internal",),
    503: ("unavailable",),
}
STATUS = {code: status for status, codes in _CODES.items() for code in codes}


def not_found(what: str) -> EvxError:
    """Said alike of what is missing and of what is another account's."""
    return EvxError("not_found", f"There is no such {what}.", fix="Check the id, the account and the origin.")


def conflict(what: str) -> EvxError:
    message = f"This id already belongs to {what} with other content or another owner."
    return EvxError("conflict", message, fix="Repeat the first request exactly, or use a new id.")


def too_large(what: str, limit: int, unit: str = "bytes") -> EvxError:
    message = f"{what} is over the limit of {limit:,} {unit}."
    return EvxError("too_large", message, fix="Send less. Waiting does not help.", details={"limit": limit})


def later(code: str, message: str, seconds: float) -> EvxError:
    wait = max(1, math.ceil(seconds))
    return EvxError(code, message, fix=f"Try again in {wait:,} s.", details={"retryAfterSeconds": wait})


def status_of(error: EvxError) -> int:
    """A code that the service does not know comes from the validation of a document."""
    return STATUS.get(error.code, 422)


def headers_of(error: EvxError) -> dict[str, str]:
    wait = error.details.get("retryAfterSeconds")
    return {"Retry-After": str(wait)} if wait else {}
