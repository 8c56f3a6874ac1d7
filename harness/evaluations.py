"""Made-up evaluations, and a short way to put them in a store."""

import time as clock
import uuid
from collections.abc import Mapping
from typing import Any

from groundwatch.metrics.options import ScoringOptions
from groundwatch.records import Chunk, ClaimVerdict, Evaluation, Evidence, Interaction, Sample, Score, Status, Usage
from groundwatch_consumers.store.database import Store
from groundwatch_consumers.store.monitoring import monitor_position, monitor_transaction
from groundwatch_consumers.topics.formats import Tally

QUERY = "What balance do urban branches need?"
CHUNK = "Urban branches need a minimum balance of $10,000."
ANSWER = "They need $10,000, and transfers are free."


def make_score(outcome: float | Status, judge: str = "judge-1", usage: Usage | None = None) -> Score:
    if isinstance(outcome, str):
        return Score(status=outcome, reason="No verdict.", judge=judge, usage=usage)
    evidence = Evidence(claims=[ClaimVerdict(text=ANSWER, supported=outcome == 1, reason=CHUNK, chunk=0)])
    return Score(status="scored", value=outcome, reason=f"On: {ANSWER}", evidence=evidence, judge=judge, usage=usage)


def make_evaluation(
    scores: float | Status | Mapping[str, Score] = 1.0,
    *,
    time: float | None = None,
    sample: Sample | None = None,
    **fields: Any,
) -> Evaluation:
    """A single outcome is faithfulness. `fields` are those of the evaluation or of its interaction."""
    own = {name: fields.pop(name) for name in list(fields) if name in Evaluation.model_fields}
    id_ = fields.get("id") or uuid.uuid4().hex
    usual = {"id": id_, "trace_id": id_, "app": "bank", "query": QUERY, "chunks": [Chunk(text=CHUNK, id="c1")]}
    time = clock.time() if time is None else time
    return Evaluation(
        interaction=Interaction(**{**usual, "answer": ANSWER, **fields}),
        scores=dict(scores) if isinstance(scores, Mapping) else {"faithfulness": make_score(scores)},
        sample=sample or Sample(),
        time=time,
        **{"scored_at": time, **own},
    )


def put(store: Store, *outcomes: Evaluation | Tally) -> list[set[str]]:
    """Store them as the monitor would, but past its detectors. Returns each evaluation's new metrics."""
    position = monitor_position(store, 0)
    with monitor_transaction(store, position, position.offset) as transaction:
        transaction.add_tallies([one for one in outcomes if isinstance(one, Tally)])
        return transaction.add_evaluations([one for one in outcomes if isinstance(one, Evaluation)], ScoringOptions())
