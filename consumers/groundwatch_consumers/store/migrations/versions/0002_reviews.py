"""Labels, golden cases, feedback, and indexes for browsing."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "labels",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("evaluation", SERIAL, nullable=False),
        sa.Column("metric", sa.Text, nullable=False),
        sa.Column("judge", sa.Text, nullable=False),
        sa.Column("drawn", sa.Boolean, nullable=False),
        sa.Column("verdict", sa.Text),
        sa.Column("reviewer", sa.Text),
        sa.Column("time", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="labels_pk"),
        sa.ForeignKeyConstraint(["evaluation"], ["evaluations.number"], "labels_evaluation_fk", ondelete="CASCADE"),
    )
    op.create_index("labels_by_evaluation", "labels", ["evaluation"])
    op.create_index("labels_by_time", "labels", ["time", "id"])
    op.create_table(
        "golden_cases",
        sa.Column("evaluation", SERIAL, autoincrement=False, nullable=False),
        sa.Column("question", sa.Text, nullable=False),
        sa.Column("expected_answer", sa.Text, nullable=False),
        sa.Column("relevant_chunk_ids", sa.Text, nullable=False),
        sa.Column("tags", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("evaluation", name="golden_cases_pk"),
        sa.ForeignKeyConstraint(["evaluation"], ["texts.evaluation"], "golden_cases_evaluation_fk", ondelete="CASCADE"),
    )
    op.create_table(
        "feedback",
        sa.Column("trace_id", sa.Text, nullable=False),
        sa.Column("rating", sa.Text, nullable=False),
        sa.Column("app", sa.Text),
        sa.Column("time", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("trace_id", name="feedback_pk"),
    )
    op.create_index("feedback_by_time", "feedback", ["time"])

    grounded, shed = sa.text("metric = 'grounded'"), sa.column("shed") == sa.true()
    belief: list[str | sa.TextClause] = ["metric", sa.text("(value + coalesce(probability, 0))"), "time", "evaluation"]
    op.create_index("scores_by_belief", "scores", belief, sqlite_where=grounded, postgresql_where=grounded)
    op.create_index("evaluations_shed", "evaluations", ["time", "number"], sqlite_where=shed, postgresql_where=shed)
    op.create_index("evaluations_by_version_and_time", "evaluations", ["version", "time", "number"])
