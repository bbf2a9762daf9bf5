"""For each project, the runs that detection last saw, and the kind of its code host."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("projects", sa.Column("forge", sa.Text()))
    op.add_column("projects", sa.Column("scanned", sa.JSON(none_as_null=True)))
