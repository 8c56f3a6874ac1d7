"""A made-up history of an app, with all six online scores and their evidence, and the pages served over it."""

import random
import tomllib
from collections import Counter
from functools import cache
from importlib.resources import files
from statistics import fmean

from fastapi import FastAPI

from groundwatch.metrics.chunks import average_precision
from groundwatch.monitoring.records import Diagnosis, Incident, Reading, Shift, Slice
from groundwatch.records import Chunk, ChunkVerdict, ClaimVerdict, Evaluation, Evidence, Score, Usage
from groundwatch_consumers.store.database import Store
from groundwatch_consumers.store.monitoring import monitor_position, monitor_transaction
from groundwatch_consumers.topics.formats import Tally
from groundwatch_service.api.routes import add_api
from groundwatch_service.demo.handbook import read_handbook
from groundwatch_service.pages.routes import add_pages
from groundwatch_service.settings.model import Settings
from harness.evaluations import make_evaluation, make_score

JUDGE = "judge-1"


def site(store: Store, settings: Settings | None = None) -> FastAPI:
    """The API and the pages, without the guard."""
    app = FastAPI(openapi_url="/api/v1/openapi.json")
    settings = settings or Settings.model_validate({})
    add_api(app, store, settings)
    add_pages(app)
    return app


@cache
def _material() -> tuple[list[tuple[str, str, Chunk]], list[str], list[Chunk]]:
    script = tomllib.loads(files("groundwatch_service.demo").joinpath("script.toml").read_text(encoding="utf-8"))
    chunks = read_handbook()
    known = [(query, answer, c) for query, answer in script["usual"].items() for c in chunks if answer in c.text]
    return known, script["inventions"], chunks


def judged(rng: random.Random, time: float, *, app: str, version: str, inventing: float) -> Evaluation:
    """`inventing` is the chance that the answer has a claim that no chunk supports."""
    known, inventions, handbook = _material()
    query, truth, source = rng.choice(known)
    chunks = rng.sample([chunk for chunk in handbook if chunk != source], 2)
    chunks.insert(rank := rng.choices((0, 1, 2), (20, 3, 1))[0], source)
    start = source.text.index(truth)
    claims = [
        ClaimVerdict(
            text=truth,
            supported=True,
            reason="The passage says so.",
            place=(0, len(truth)),
            chunk=rank,
            passage=(start, start + len(truth)),
        )
    ]
    answer = truth
    for text in rng.sample(inventions, rng.choice((1, 1, 2)) if rng.random() < inventing else 0):
        answer += f" {text}"
        place, passage = (len(answer) - len(text), len(answer)), (0, chunks[2].text.index(".") + 1)
        claims.append(
            ClaimVerdict(
                text=text, supported=False, reason="No chunk says this.", place=place, chunk=2, passage=passage
            )
        )
    close = [rng.uniform(0.85, 1) if chunk == source else rng.uniform(0.5, 0.9) for chunk in chunks]
    faithful = len(claims) == 1
    scores = {
        "faithfulness": _score(1 / len(claims), f"The chunks support 1 of {len(claims)}.", Evidence(claims=claims)),
        "grounded": _score(faithful, "By the claims.", probability=(faithful + rng.random()) / 2),
        "answer_relevance": _score(rng.betavariate(12, 1), "It answers the query."),
        "context_precision": _score(
            average_precision([chunk == source for chunk in chunks]),
            "Relevant chunks: 1 of 3.",
            Evidence(chunks=[ChunkVerdict(chunk=i, relevant=i == rank) for i in range(3)]),
        ),
        "context_relevance": _score(
            fmean(close),
            "The mean closeness.",
            Evidence(chunks=[ChunkVerdict(chunk=i, similarity=close[i]) for i in range(3)]),
        ),
        "abstained": _score(rng.random() < 0.03, "By its wording."),
    }
    if rng.random() < 0.01:
        scores["answer_relevance"] = make_score("failed")
    id_ = f"{rng.getrandbits(128):032x}"
    return make_evaluation(
        scores, time=time, id=id_, app=app, version=version, query=query, chunks=chunks, answer=answer
    )


def tallies_of(evaluations: list[Evaluation]) -> list[Tally]:
    """As if a tenth of the traffic had been sampled."""
    sampled = Counter((one.interaction.app, int(one.time // 60)) for one in evaluations)
    return [
        Tally(source="history", app=app, minute=minute, counts={"sampled": n, "not_sampled": 8 * n, "not_rag": n})
        for (app, minute), n in sampled.items()
    ]


def make_incident(app: str, began_at: float, **fields: object) -> Incident:
    fell = Shift(metric="faithfulness", baseline=0.95, current=0.68, samples=64)
    diagnosis = Diagnosis(
        cause="generator",
        explanation="Faithfulness fell from 0.95 to 0.68 while context precision held at 0.91.",
        advice="Look at the prompt or the model.",
        figures=[fell, Shift(metric="context_precision", baseline=0.91, current=0.9, samples=64)],
        slice=Slice(dimension="version", value="2.0", share=0.5, mean=0.52, mean_of_rest=0.94),
    )
    usual = {"id": f"{began_at:.0f}", "status": "open", "severity": "page", "shifts": [fell], "diagnosis": diagnosis}
    return Incident.model_validate({**usual, "app": app, "began_at": began_at, "detected_at": began_at + 300, **fields})


def conclude(store: Store, app: str, *conclusions: Incident | Reading) -> None:
    """Stores them as the monitor would."""
    position = monitor_position(store, 0)
    with monitor_transaction(store, position, position.offset) as transaction:
        transaction.save_readings(app, [one for one in conclusions if isinstance(one, Reading)])
        for one in conclusions:
            if isinstance(one, Incident):
                transaction.save_incident(one)


def _score(value: float, reason: str, evidence: Evidence | None = None, probability: float | None = None) -> Score:
    usage = Usage(calls=1, prompt_tokens=600, completion_tokens=80, cost=0.0002)
    return Score(
        status="scored",
        value=value,
        reason=reason,
        evidence=evidence or Evidence(),
        probability=probability,
        judge=JUDGE,
        usage=usage,
    )
