"""Alembic's entry point. `benchsys.store.database` hands it an open transaction."""

from alembic import context

from benchsys.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
context.run_migrations()
