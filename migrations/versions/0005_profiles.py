"""The traces behind a `slower` verdict, and for each change the verdict that explains it."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    owner = sa.ForeignKey("verdicts.id", ondelete="CASCADE", name="fk_profiles_verdict_id")
    op.create_table(
        "profiles",
        sa.Column("verdict_id", WHOLE, owner, nullable=False),
        sa.Column("side", sa.Text(), nullable=False),
        sa.Column("size", WHOLE, nullable=False),
        sa.Column("trace", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("verdict_id", "side", name="pk_profiles"),
    )
    # Only within the column's definition does SQLite add a constraint without a rebuild.
    op.execute(
        f"ALTER TABLE changes ADD COLUMN verdict_id {WHOLE.compile(op.get_bind().dialect)} "
        "CONSTRAINT fk_changes_verdict_id REFERENCES verdicts (id)"
    )
