"""Which days each model lacks or has frozen, when each feed delivers, what each run left incomplete, and where."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("incomplete", sa.JSON(), nullable=True))
    op.add_column("runs", sa.Column("warehouse", sa.String(length=40), nullable=True))
    op.add_column("runs", sa.Column("location", sa.Text(), nullable=True))
    op.create_table(
        "coverage",
        sa.Column("target", sa.String(length=200), nullable=False),
        sa.Column("node_id", sa.String(length=500), nullable=False),
        sa.Column("missing", sa.JSON(), nullable=False),
        sa.Column("frozen", sa.JSON(), nullable=False),
        sa.Column("spared", sa.JSON(), nullable=False),
        sa.Column("delivered", sa.JSON(), nullable=False),
        sa.Column("readers", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("target", "node_id"),
    )
    op.create_table(
        "feeds",
        sa.Column("target", sa.String(length=200), nullable=False),
        sa.Column("node_id", sa.String(length=500), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("checked_at", sa.DateTime(), nullable=False),
        sa.Column("newest", sa.Date(), nullable=True),
        sa.Column("lags", sa.JSON(), nullable=False),
        sa.Column("rhythm", sa.Text(), nullable=False),
        sa.Column("late", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("target", "node_id"),
    )
