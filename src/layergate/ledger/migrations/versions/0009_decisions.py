"""Closed days and erasures, what `layergate releases` shows of a release, and the days of a warning."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("coverage", sa.Column("closed_through", sa.Date(), nullable=True))
    op.add_column("coverage", sa.Column("decisions", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("releases", sa.Column("data_date", sa.Date(), nullable=True))
    op.add_column("releases", sa.Column("checks", sa.Integer(), nullable=True))
    op.add_column("releases", sa.Column("waivers", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("incidents", sa.Column("days", sa.JSON(), nullable=False, server_default="[]"))
    for name in ("commit", "kept_for"):
        op.add_column("releases", sa.Column(name, sa.Text(), nullable=False, server_default=""))
