"""Alembic runs this on the connection that `layergate.ledger.database` hands it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="layergate_version")
context.run_migrations()
