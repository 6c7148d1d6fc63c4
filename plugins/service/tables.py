"""The schema. A change here needs a revision in `migrations/versions`.

Times are seconds since 1970. `seq` orders a list, and each list has an index that ends in it, so a page costs the same
however many rows there are. Secrets are kept only as hashes.
"""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


def _columns(kind: Any, names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _link(name: str, target: str, nullable: bool = False, primary_key: bool = False) -> sa.Column[Any]:
    reference = sa.ForeignKey(target, ondelete="CASCADE")
    return sa.Column(name, sa.Text, reference, nullable=nullable, primary_key=primary_key)


def _listed(name: str, *parts: Any, anonymous: bool = False) -> sa.Table:
    """A table whose rows an account owns and pages through."""
    return sa.Table(
        name,
        metadata,
        _seq(),
        _link("account_id", "accounts.id", nullable=anonymous),
        *_columns(sa.Text, "id"),
        *_columns(sa.Double, "created_at"),
        *parts,
        sa.Index(None, "account_id", "seq"),
    )


def _seq() -> sa.Column[int]:
    return sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("email", sa.Text, nullable=False, unique=True),
    *_columns(sa.Text, "password terms", nullable=True),  # A disabled account has no password.
    *_columns(sa.Boolean, "operator"),
    *_columns(sa.BigInteger, "stored_bytes"),
    *_columns(sa.Double, "created_at"),
    *_columns(sa.Double, "trial_ends_at", nullable=True),
)
invitations = sa.Table(
    "invitations",
    metadata,
    sa.Column("secret", sa.Text, primary_key=True),
    *_columns(sa.Text, "email", nullable=True),
    *_columns(sa.Text, "role"),
    *_columns(sa.Double, "expires_at"),
)
sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("secret", sa.Text, primary_key=True),
    _link("account_id", "accounts.id"),
    *_columns(sa.Double, "expires_at"),
)
devices = sa.Table(
    "devices",
    metadata,
    sa.Column("secret", sa.Text, primary_key=True),
    sa.Column("user_code", sa.Text, nullable=False, unique=True),
    *_columns(sa.Text, "name scope address"),
    _link("account_id", "accounts.id", nullable=True),
    *_columns(sa.Boolean, "approved", nullable=True),
    *_columns(sa.Double, "expires_at polled_at"),
)
counters = sa.Table(
    "counters",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    *_columns(sa.BigInteger, "count"),
    *_columns(sa.Double, "expires_at"),
)
tokens = _listed(
    "tokens",
    *_columns(sa.Text, "secret name"),
    *_columns(sa.Boolean, "writes"),
    *_columns(sa.Double, "expires_at"),
    *_columns(sa.Double, "last_used_at", nullable=True),
    sa.UniqueConstraint("id"),
    sa.UniqueConstraint("secret"),
)
projects = _listed(
    "projects",
    *_columns(sa.Text, "name description"),
    *_columns(sa.Boolean, "default"),
    sa.UniqueConstraint("id"),
)
experiments = _listed(
    "experiments",
    _link("project_id", "projects.id"),
    *_columns(sa.Text, "kind name digest"),
    *_columns(sa.Text, "plan_digest outcome result_sha256", nullable=True),
    *_columns(sa.Boolean, "scripted", nullable=True),
    *_columns(sa.Double, "result_saved_at", nullable=True),
    *_columns(sa.BigInteger, "stored_bytes decoded_bytes"),
    *_columns(sa.LargeBinary, "manifest"),
    sa.UniqueConstraint("id"),
    sa.Index(None, "project_id", "seq"),
)
results = sa.Table(
    "results",
    metadata,
    _link("experiment_id", "experiments.id", primary_key=True),
    *_columns(sa.LargeBinary, "comparison files document"),
)
attachable = sa.Table(
    "attachable",
    metadata,
    _link("experiment_id", "experiments.id", primary_key=True),
    sa.Column("sha256", sa.Text, primary_key=True),
)
traces = sa.Table(
    "traces",
    metadata,
    _seq(),
    _link("experiment_id", "experiments.id"),
    *_columns(sa.Text, "sha256 status"),
    *_columns(sa.Text, "copy_sha256 reason", nullable=True),
    *_columns(sa.Integer, "bytes gzip_bytes", nullable=True),
    *_columns(sa.JSON, "redaction", nullable=True),
    *_columns(sa.LargeBinary, "gzip", nullable=True),
    sa.UniqueConstraint("experiment_id", "sha256"),
    sa.Index(None, "experiment_id", "seq"),
)
interfaces = _listed(
    "interfaces",
    *_columns(sa.Text, "title name kind status digest"),
    *_columns(sa.BigInteger, "stored_bytes"),
    *_columns(sa.LargeBinary, "document"),
    sa.UniqueConstraint("account_id", "id"),
)
telemetry = _listed("telemetry", *_columns(sa.JSON, "event"), sa.UniqueConstraint("account_id", "id"))
reports = _listed(
    "reports",
    *_columns(sa.Text, "site key status"),
    *_columns(sa.Text, "compare_to", nullable=True),
    *_columns(sa.Integer, "attempts"),
    *_columns(sa.Double, "leased_until"),
    *_columns(sa.Double, "finished_at", nullable=True),
    *_columns(sa.Integer, "score", nullable=True),
    *_columns(sa.JSON, "error", nullable=True),
    *_columns(sa.LargeBinary, "document", nullable=True),
    sa.UniqueConstraint("id"),
    sa.Index(None, "account_id", "key", "seq"),
    sa.Index(None, "status", "seq"),
    anonymous=True,
)
# These outlive their reports, so that a late retry does not bring a deleted report back.
audit_requests = sa.Table(
    "audit_requests",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_columns(sa.Text, "digest report_id"),
)
websites = sa.Table(
    "websites",
    metadata,
    _link("account_id", "accounts.id", primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    *_columns(sa.Text, "site"),
    *_columns(sa.BigInteger, "seq"),  # That of its latest report.
    *_columns(sa.Double, "last_audit_at"),
    sa.Index(None, "account_id", "seq"),
)
charges = _listed("charges", *_columns(sa.Text, "status"), sa.UniqueConstraint("id"))  # `id` is the report's.
