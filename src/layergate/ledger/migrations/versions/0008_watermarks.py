"""Each result's watermark, and indexes for a ledger with many runs a day."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("model_results", sa.Column("complete_before", sa.Date(), nullable=True))
    op.create_index("ix_runs_invocation_id", "runs", ["invocation_id"])
    op.create_index("ix_runs_status", "runs", ["status"])
