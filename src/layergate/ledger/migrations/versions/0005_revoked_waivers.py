"""Revoked waivers, and when a warning became a failure."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("waivers", sa.Column("revoked_at", sa.DateTime(), nullable=True))
    op.add_column("waivers", sa.Column("revoked_by", sa.Text(), nullable=False, server_default=""))
    op.add_column("waivers", sa.Column("needs_audit", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("incidents", sa.Column("escalated_at", sa.DateTime(), nullable=True))
