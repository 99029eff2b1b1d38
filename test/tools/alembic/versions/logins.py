import sqlalchemy as sa
from alembic import op

revision = "logins"
down_revision = "accounts"


def upgrade():
    op.add_column("account", sa.Column("login", sa.Text))
    op.execute("update account set login = lower(split_part(email, '@', 1))")
    op.alter_column("account", "login", nullable=False)
    op.alter_column("account", "email", type_=sa.Text)
    op.create_table(
        "visit",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("account_id", sa.ForeignKey("account.id", ondelete="cascade"), type_=sa.Integer, index=True),
    )
    with op.get_context().autocommit_block():
        op.execute("alter type plan add value if not exists 'team'")
        op.create_index("account_login", "account", ["login"], postgresql_concurrently=True)


def downgrade():
    op.drop_table("visit")
    op.drop_column("account", "login")
    op.alter_column("account", "email", type_=sa.String(80))
