"""The ledger's tables as they are now. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

REVISION = "0009"
metadata = sa.MetaData()


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A timestamp that is stored in UTC without a zone, which every database supports."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.String(200), nullable=False),
    sa.Column("invocation_id", sa.String(40), nullable=False, index=True),
    sa.Column("command", sa.Text, nullable=False),
    sa.Column("business_day", sa.Date, nullable=False),
    sa.Column("started_at", UtcDateTime, nullable=False),
    sa.Column("finished_at", UtcDateTime),
    sa.Column("status", sa.String(20), nullable=False, index=True),
    sa.Column("is_trial", sa.Boolean, nullable=False),
    sa.Column("incomplete", sa.JSON),
    sa.Column("warehouse", sa.String(40)),
    sa.Column("location", sa.Text),
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("target", sa.String(200), primary_key=True),
    sa.Column("node_id", sa.String(500), primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("layer", sa.Text, nullable=False),
    sa.Column("level", sa.String(2), nullable=False),
)

model_results = sa.Table(
    "model_results",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.ForeignKey("runs.id"), nullable=False, index=True),
    sa.Column("node_id", sa.String(500), nullable=False, index=True),
    sa.Column("status", sa.String(20), nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("rows", sa.BigInteger),
    sa.Column("quarantined", sa.BigInteger, nullable=False),
    sa.Column("first_day", sa.Date),
    sa.Column("last_day", sa.Date),
    sa.Column("days", sa.JSON, nullable=False),
    sa.Column("stale_from", sa.JSON, nullable=False),
    sa.Column("notes", sa.JSON, nullable=False),
    sa.Column("guarded", sa.Boolean, nullable=False),
    sa.Column("pii", sa.JSON, nullable=False),
    sa.Column("passed", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("is_idle", sa.Boolean, nullable=False),
    sa.Column("is_sample", sa.Boolean, nullable=False),
    sa.Column("gate_seconds", sa.Float, nullable=False),
    sa.Column("started_at", UtcDateTime, nullable=False),
    sa.Column("finished_at", UtcDateTime),
    sa.Column("complete_before", sa.Date),
)

rule_results = sa.Table(
    "rule_results",
    metadata,
    sa.Column("model_result_id", sa.ForeignKey("model_results.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("type", sa.Text, nullable=False),
    sa.Column("severity", sa.String(20), nullable=False),
    sa.Column("success", sa.Boolean, nullable=False),
    sa.Column("sentence", sa.Text, nullable=False),
    sa.Column("location", sa.Text, nullable=False),
    sa.Column("dimension", sa.String(20), nullable=False),
    sa.Column("observed_value", sa.JSON),
    sa.Column("unexpected_count", sa.BigInteger),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("errored", sa.Boolean, nullable=False),
    sa.Column("skipped", sa.Boolean, nullable=False),
    sa.Column("waiver", sa.Text, nullable=False),
    sa.Column("failed_days", sa.JSON, nullable=False),
    sa.Column("sample", sa.JSON, nullable=False),
    sa.Column("judged", sa.Boolean, nullable=False, server_default=sa.true()),
    sa.Column("rows_query", sa.Text, nullable=False, server_default=""),
)

metric_history = sa.Table(
    "metric_history",
    metadata,
    sa.Column("target", sa.String(200), primary_key=True),
    sa.Column("node_id", sa.String(500), primary_key=True),
    sa.Column("series", sa.String(1000), primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("value", sa.JSON),
    sa.Column("state", sa.String(20), nullable=False),
    sa.Column("low", sa.Float),
    sa.Column("high", sa.Float),
)

waivers = sa.Table(
    "waivers",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.String(200), nullable=False),
    sa.Column("node_id", sa.String(500), nullable=False),
    sa.Column("rule_id", sa.Text, nullable=False),
    sa.Column("day", sa.Date, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("given_by", sa.Text, nullable=False),
    sa.Column("given_at", UtcDateTime, nullable=False),
    sa.Column("revoked_at", UtcDateTime),
    sa.Column("revoked_by", sa.Text, nullable=False, server_default=""),
    sa.Column("needs_audit", sa.Boolean, nullable=False, server_default=sa.false()),
)

checks = sa.Table(
    "checks",
    metadata,
    sa.Column("target", sa.String(200), primary_key=True),
    sa.Column("node_id", sa.String(500), primary_key=True),
    sa.Column("checked_at", UtcDateTime, nullable=False),
    sa.Column("rules", sa.JSON, nullable=False),
)

declared_checks = sa.Table(
    "declared_checks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.String(200), nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("node_id", "check_id", "name", "why_not", "test_id")),
    sa.Column("result", sa.JSON),
    sa.Column("checked_at", UtcDateTime),
    sa.Column("dimension", sa.String(20), nullable=False, server_default=""),
)

coverage = sa.Table(
    "coverage",
    metadata,
    sa.Column("target", sa.String(200), primary_key=True),
    sa.Column("node_id", sa.String(500), primary_key=True),
    *(sa.Column(name, sa.JSON, nullable=False) for name in ("missing", "frozen", "spared", "delivered", "readers")),
    sa.Column("missing_since", UtcDateTime),
    sa.Column("closed_through", sa.Date),
    sa.Column("decisions", sa.JSON, nullable=False, server_default="[]"),
)

feeds = sa.Table(
    "feeds",
    metadata,
    sa.Column("target", sa.String(200), primary_key=True),
    sa.Column("node_id", sa.String(500), primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("checked_at", UtcDateTime, nullable=False),
    sa.Column("newest", sa.Date),
    sa.Column("lags", sa.JSON, nullable=False),
    sa.Column("rhythm", sa.Text, nullable=False),
    sa.Column("late", sa.JSON, nullable=False),
)

releases = sa.Table(
    "releases",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.String(200), nullable=False),
    sa.Column("product", sa.String(500), nullable=False, index=True),
    sa.Column("destination", sa.String(200), nullable=False),
    sa.Column("version", sa.String(40), nullable=False),
    sa.Column("content", sa.String(40), nullable=False),
    sa.Column("run_id", sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("gate", sa.JSON, nullable=False),
    sa.Column("released_at", UtcDateTime, nullable=False),
    sa.Column("rolled_back_at", UtcDateTime),
    sa.Column("data_date", sa.Date),
    sa.Column("checks", sa.Integer),
    sa.Column("waivers", sa.JSON, nullable=False, server_default="[]"),
    *(sa.Column(name, sa.Text, nullable=False, server_default="") for name in ("commit", "kept_for")),
)

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.String(200), nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("key", "kind", "subject", "title", "body")),
    *(sa.Column(name, sa.JSON, nullable=False) for name in ("levels", "owners", "products", "rules")),
    sa.Column("opened_at", UtcDateTime, nullable=False),
    sa.Column("escalated_at", UtcDateTime),
    sa.Column("recovered_at", UtcDateTime),
    sa.Column("days", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("is_fault", sa.Boolean, nullable=False),
    sa.Column("acknowledged_at", UtcDateTime),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("acknowledged_by", "cause", "prevention")),
)

alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.String(200), nullable=False),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("route", "title", "body")),
    sa.Column("created_at", UtcDateTime, nullable=False),
    sa.Column("sent_at", UtcDateTime),
    sa.Column("kind", sa.String(20), nullable=False, server_default="failure"),
    sa.Column("incidents", sa.JSON),
    sa.Column("failed_at", UtcDateTime),
    sa.Column("dropped_at", UtcDateTime),
)

schemas = sa.Table(
    "schemas",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("target", sa.String(200), nullable=False),
    sa.Column("node_id", sa.String(500), nullable=False),
    sa.Column("columns", sa.JSON, nullable=False),
    sa.Column("code", sa.String(40), nullable=False),
    sa.Column("seen_at", UtcDateTime, nullable=False),
)
