import sqlalchemy as sa
from alembic import op

revision = "accounts"
down_revision = None


def upgrade():
    account = op.create_table(
        "account",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("email", sa.String(80), nullable=False, unique=True, comment="As typed"),
        sa.Column("plan", sa.Enum("free", "paid", name="plan"), nullable=False, server_default="free"),
    )
    op.bulk_insert(account, [{"email": "Ann@example.com"}, {"email": "bo@example.com"}])


def downgrade():
    op.drop_table("account")
    op.execute("drop type plan")
