"""Whether a rule had anything to judge by, the query for its offending rows, and each check's dimension."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("rule_results", sa.Column("judged", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("rule_results", sa.Column("rows_query", sa.Text(), nullable=False, server_default=""))
    op.add_column("declared_checks", sa.Column("dimension", sa.String(length=20), nullable=False, server_default=""))
    results = sa.table("rule_results", sa.column("judged", sa.Boolean()), sa.column("detail", sa.Text()))
    had_nothing = results.c.detail.startswith("no baseline") | (results.c.detail == "skipped: there are no new rows")
    op.execute(results.update().where(had_nothing).values(judged=False))
