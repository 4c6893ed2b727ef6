"""Since when a model has had its hole."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("coverage", sa.Column("missing_since", sa.DateTime(), nullable=True))
