"""Each alert's kind, the incidents that it tells of, and what became of it if it was not delivered."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

WARNINGS = ("WARNING", "AT RISK", "LATE FEED", "SCHEMA CHANGE", "BACKFILL", "SET ASIDE")


def upgrade() -> None:
    op.add_column("alerts", sa.Column("kind", sa.String(length=20), nullable=False, server_default="failure"))
    op.add_column("alerts", sa.Column("incidents", sa.JSON(), nullable=True))
    op.add_column("alerts", sa.Column("failed_at", sa.DateTime(), nullable=True))
    op.add_column("alerts", sa.Column("dropped_at", sa.DateTime(), nullable=True))

    db, names = op.get_bind(), ("id", "target", "title", "body", "sent_at", "kind")
    alerts = sa.table("alerts", *map(sa.column, names), sa.column("incidents", sa.JSON()))
    incidents = sa.table("incidents", *map(sa.column, ("target", "key", "subject", "title")))
    db.execute(alerts.update().values(incidents=[]))
    db.execute(alerts.update().where(alerts.c.title.startswith("RECOVERED")).values(kind="success"))
    db.execute(alerts.update().where(sa.or_(*map(alerts.c.title.startswith, WARNINGS))).values(kind="warning"))
    for alert in db.execute(alerts.select().where(alerts.c.sent_at.is_(None))).all():
        title = alert.body.partition("this is over: ")[2] if alert.kind == "success" else alert.title
        found = db.execute(incidents.select().filter_by(target=alert.target, title=title))
        told = sorted({f"{incident.subject} {incident.key}" for incident in found})
        db.execute(alerts.update().filter_by(id=alert.id).values(incidents=told))
