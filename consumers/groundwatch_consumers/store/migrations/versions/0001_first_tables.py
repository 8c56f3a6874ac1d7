"""Evaluations, their sums, and the monitor's state."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table("acceptances", *_required(sa.Text, "app"), sa.PrimaryKeyConstraint("app", name="acceptances_pk"))
    op.create_table(
        "apps",
        *_required(sa.Text, "app"),
        *_required(sa.Double, "first_seen", "last_seen", "sampled_time", "evaluated_time", "scored_time", "stored_at"),
        sa.PrimaryKeyConstraint("app", name="apps_pk"),
    )
    op.create_table(
        "buckets",
        *_required(sa.Text, "app", "metric"),
        sa.Column("bucket", sa.Integer(), autoincrement=False, nullable=False),
        *_required(sa.Double, "weight", "total"),
        sa.Column("example_trace_id", sa.Text(), nullable=True),
        *_required(sa.Double, "example_value", "example_time"),
        sa.PrimaryKeyConstraint("app", "metric", "bucket", name="buckets_pk"),
    )
    op.create_table(
        "counts",
        sa.Column("width", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("start", sa.BigInteger(), autoincrement=False, nullable=False),
        *_required(sa.Text, "app", "name"),
        *_required(sa.BigInteger, "count"),
        sa.PrimaryKeyConstraint("width", "start", "app", "name", name="counts_pk"),
    )
    op.create_table(
        "detectors",
        *_required(sa.Text, "app"),
        *_required(sa.Integer, "partition"),
        *_required(sa.Text, "state"),
        sa.PrimaryKeyConstraint("app", name="detectors_pk"),
    )
    op.create_table(
        "evaluations",
        sa.Column("number", SERIAL, nullable=False),
        *_required(sa.Text, "id", "app"),
        *_required(sa.Double, "time", "scored_at", "u", "rate", "base_rate", "weight"),
        *_required(sa.Boolean, "shed", "backfilled"),
        sa.Column("trace_id", sa.Text(), nullable=True),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("user_id", sa.Text(), nullable=True),
        sa.Column("version", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("environment", sa.Text(), nullable=True),
        *_required(sa.Text, "outline"),
        sa.PrimaryKeyConstraint("number", name="evaluations_pk"),
    )
    op.create_index("evaluations_by_app", "evaluations", ["app", "time", "number"])
    op.create_index("evaluations_by_id", "evaluations", ["id"], unique=True)
    op.create_index(
        "evaluations_by_session",
        "evaluations",
        ["session_id"],
        sqlite_where=sa.text("session_id IS NOT NULL"),
        postgresql_where=sa.text("session_id IS NOT NULL"),
    )
    op.create_index("evaluations_by_time", "evaluations", ["time", "number"])
    op.create_index("evaluations_by_trace", "evaluations", ["trace_id"])
    op.create_index(
        "evaluations_by_user",
        "evaluations",
        ["user_id"],
        sqlite_where=sa.text("user_id IS NOT NULL"),
        postgresql_where=sa.text("user_id IS NOT NULL"),
    )
    op.create_index("evaluations_by_version", "evaluations", ["version", "app", "time", "number"])
    op.create_table(
        "incidents",
        *_required(sa.Text, "id", "app", "status"),
        *_required(sa.Double, "detected_at"),
        sa.Column("ended_at", sa.Double(), nullable=True),
        *_required(sa.Text, "incident"),
        sa.PrimaryKeyConstraint("id", name="incidents_pk"),
    )
    op.create_index("incidents_by_app", "incidents", ["app", "detected_at"])
    op.create_index("incidents_by_status", "incidents", ["status", "detected_at"])
    op.create_index("incidents_by_time", "incidents", ["detected_at"])
    op.create_table(
        "positions",
        *_required(sa.Text, "log"),
        sa.Column("partition", sa.Integer(), autoincrement=False, nullable=False),
        *_required(sa.BigInteger, "next_offset", "revision"),
        sa.PrimaryKeyConstraint("log", "partition", name="positions_pk"),
    )
    op.create_table(
        "readings", *_required(sa.Text, "app", "readings"), sa.PrimaryKeyConstraint("app", name="readings_pk")
    )
    op.create_table(
        "rollups",
        sa.Column("width", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("start", sa.BigInteger(), autoincrement=False, nullable=False),
        *_required(sa.Text, "app", "metric", "judge", "version"),
        *_required(sa.BigInteger, "scored", "not_applicable", "failed"),
        *_required(sa.Double, "weight", "weight_squared", "total", "total_squared", "passed"),
        sa.PrimaryKeyConstraint("width", "start", "app", "metric", "judge", "version", name="rollups_pk"),
    )
    op.create_index("rollups_by_app", "rollups", ["app", "width", "start"])
    op.create_table(
        "skips",
        *_required(sa.Text, "app", "trace_id", "reason", "advice"),
        *_required(sa.Double, "time"),
        sa.PrimaryKeyConstraint("app", "trace_id", name="skips_pk"),
    )
    op.create_table(
        "spend",
        sa.Column("width", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("start", sa.BigInteger(), autoincrement=False, nullable=False),
        *_required(sa.Text, "app", "metric"),
        *_required(sa.Double, "calls", "prompt_tokens", "completion_tokens", "cost", "rate_limited", "waited_seconds"),
        sa.PrimaryKeyConstraint("width", "start", "app", "metric", name="spend_pk"),
    )
    op.create_table(
        "statuses",
        *_required(sa.Text, "app", "metric", "status"),
        *_required(sa.BigInteger, "count"),
        sa.PrimaryKeyConstraint("app", "metric", "status", name="statuses_pk"),
    )
    op.create_table(
        "tallies",
        sa.Column("minute", sa.BigInteger(), autoincrement=False, nullable=False),
        *_required(sa.Text, "app", "source", "counts"),
        sa.PrimaryKeyConstraint("minute", "app", "source", name="tallies_pk"),
    )
    op.create_table(
        "tombstones", *_required(sa.Text, "digest"), sa.PrimaryKeyConstraint("digest", name="tombstones_pk")
    )
    op.create_table(
        "versions",
        *_required(sa.Text, "app", "version"),
        *_required(sa.Double, "first_seen", "last_seen"),
        sa.PrimaryKeyConstraint("app", "version", name="versions_pk"),
    )
    op.create_table(
        "webhooks",
        sa.Column("id", SERIAL, nullable=False),
        *_required(sa.Text, "destination", "body"),
        *_required(sa.Integer, "attempts"),
        *_required(sa.Double, "created_at", "due_at"),
        sa.PrimaryKeyConstraint("id", name="webhooks_pk"),
        sqlite_autoincrement=True,
    )
    op.create_index("webhooks_by_destination", "webhooks", ["destination", "id"])
    op.create_table(
        "scores",
        sa.Column("evaluation", SERIAL, autoincrement=False, nullable=False),
        *_required(sa.Text, "metric", "judge", "app", "version", "status"),
        *_required(sa.Double, "time"),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("passed", sa.Boolean(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        *_required(sa.Double, "weight"),
        *_required(sa.Boolean, "shown"),
        sa.ForeignKeyConstraint(
            ["evaluation"], ["evaluations.number"], name="scores_evaluation_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("evaluation", "metric", "judge", name="scores_pk"),
    )
    op.create_index("scores_by_app_and_value", "scores", ["app", "metric", "value", "time", "evaluation"])
    op.create_index("scores_by_time", "scores", ["time", "evaluation"])
    op.create_index("scores_by_value", "scores", ["metric", "value", "time", "evaluation"])
    op.create_index(
        "scores_without_value",
        "scores",
        ["status", "time", "evaluation"],
        sqlite_where=sa.text("value IS NULL"),
        postgresql_where=sa.text("value IS NULL"),
    )
    op.create_table(
        "texts",
        sa.Column("evaluation", SERIAL, autoincrement=False, nullable=False),
        *_required(sa.Double, "time"),
        *_required(sa.Text, "searchable", "interaction", "scores"),
        sa.Column("query_vector", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["evaluation"], ["evaluations.number"], name="texts_evaluation_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("evaluation", name="texts_pk"),
    )
    op.create_index("texts_by_time", "texts", ["time"])
