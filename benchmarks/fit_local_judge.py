"""Fits the local judge's coefficients: `python -m benchmarks.fit_local_judge LABELLED_FOLDER`.

For their licences' sake it reads only mtrag, clapnq and nomiracl, and our own claims in local_claims.toml.
"""

import json
import random
import sys
import tomllib
import zlib
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.local_data import Row, false_edits, read_rows
from groundwatch.judges.local.context import Context
from groundwatch.judges.local.entailment import Entailment, Inference
from groundwatch.judges.local.fitted import WEIGHTS_FILE
from groundwatch.judges.local.models import CrossEncoder, Embedder, prepare
from groundwatch.judges.local.options import PRESETS, ModelNames
from groundwatch.judges.local.relevance import Relevance
from groundwatch.judges.local.signs import Signs
from groundwatch.judges.local.support import PASS_MARK, Belief, ClaimChecker, answer_features, features, unexplained
from groundwatch.judges.text.claims import split_claims
from groundwatch.judges.text.questions import polarity, without_yes_or_no

Features = dict[str, float]
Examined = tuple[Signs, Inference]
Models = tuple[Entailment, Embedder]

REJECTED = {"present": 0.05, "unaltered": 0.035}
"""The share of the claims in faithful answers that each model may reject."""
CLAIM_LABEL_NOISE = (0.1, 0.8)
"""People labelled whole answers. The chance that one is faithful, given an unsupported claim and a supported one."""
FOLDS = 5


@dataclass
class Logistic:
    names: list[str]
    weights: Any

    @classmethod
    def fit(cls, rows: list[tuple[Features, bool]], noisy: int = 0, penalty: float = 0.3) -> "Logistic":
        """No weight may be negative. The first `noisy` rows have their answer's label, not their own."""
        names = list(rows[0][0])
        x, y = _matrix([row for row, _ in rows]), np.array([label for _, label in rows])
        low, high = np.full(len(y), 0.005), np.full(len(y), 0.995)
        low[:noisy], high[:noisy] = CLAIM_LABEL_NOISE

        def loss(weights: Any) -> Any:
            chance = low + (high - low) * expit(x @ weights)
            return penalty * weights[1:] @ weights[1:] - np.log(np.where(y, chance, 1 - chance)).sum()

        return cls(names, minimize(loss, np.zeros(x.shape[1]), bounds=[(None, None)] + [(0, None)] * len(names)).x)

    def logits(self, rows: list[Features]) -> Any:
        return _matrix(rows) @ self.weights

    def as_json(self) -> Features:
        return dict(zip(["bias", *self.names], self.weights.round(3).tolist(), strict=True))


def _matrix(rows: list[Features]) -> Any:
    return np.array([[1.0, *row.values()] for row in rows])


@dataclass
class Answer:
    faithful: bool
    fold: int
    claims: list[Examined]
    edits: list[Examined]


def examine(query: str, chunks: list[str], claims: list[str], models: Models) -> list[Examined]:
    checker = ClaimChecker(query, Context(chunks), *models)
    return [(signs := checker.signs_of(claim), checker.inference_of(claim, signs)) for claim in claims]


def read_answers(folder: Path, models: Models) -> list[Answer]:
    answers = []
    for row in read_rows(folder, "mtrag"):
        claims = [without_yes_or_no(each.text) for each in split_claims(row["answer"]) if polarity(each.text) is None]
        examined = examine(row["query"], row["chunks"], claims, models)
        edits = [
            edit
            for claim, (signs, _) in zip(claims, examined, strict=True)
            if row["faithful"] and signs.overlap >= 0.4
            for _, edit in false_edits(claim, row["chunks"], random.Random(claim))
        ]
        if claims:
            fold = zlib.crc32(row["query"].encode()) % FOLDS
            answers.append(Answer(row["faithful"], fold, examined, examine(row["query"], row["chunks"], edits, models)))
    return answers


def own_cases() -> list[Row]:
    cases: list[Row] = tomllib.loads(Path(__file__).with_name("local_claims.toml").read_text(encoding="utf-8"))["case"]
    return cases


def read_own_claims(models: Models) -> list[tuple[Examined, bool]]:
    return [
        (claim, label == "supported")
        for case in own_cases()
        for label in ("supported", "unsupported")
        for claim in examine(case["query"], case["chunks"], case[label], models)
    ]


def fit_claims(answers: list[Answer], own: list[tuple[Examined, bool]]) -> dict[str, Logistic]:
    own = own * 2  # Each has a label of its own, and they are few beside mtrag's.
    labelled = [(features(*claim), answer.faithful) for answer in answers for claim in answer.claims]
    invented = [(features(*claim), label) for claim, label in own]
    faithful = [claim for claim, label in labelled if label]
    altered = [features(*edit) for answer in answers for edit in answer.edits]
    altered += [features(signs, read) for (signs, read), label in own if not label and signs.in_context >= 0.75]
    unaltered = faithful + [claim for claim, label in invented if label]
    models = {
        "present": Logistic.fit(
            [(claim["present"], label) for claim, label in labelled + invented], noisy=len(labelled)
        ),
        "unaltered": Logistic.fit(
            [(claim["unaltered"], True) for claim in unaltered] + [(claim["unaltered"], False) for claim in altered]
        ),
    }
    for name, model in models.items():
        model.weights[0] -= np.quantile(model.logits([claim[name] for claim in faithful]), REJECTED[name])
    return models


def beliefs(models: dict[str, Logistic], claims: list[Examined]) -> list[Belief]:
    return [
        Belief(**{name: expit(models[name].logits([values])[0]) for name, values in features(*claim).items()})
        for claim in claims
    ]


def summarise(models: dict[str, Logistic], claims: list[Examined]) -> Features:
    return answer_features(beliefs(models, claims), sum(unexplained(*claim) for claim in claims))


def passed(claims: list[Belief]) -> float:
    return fmean(min(belief) >= PASS_MARK for belief in claims)


def cross_validate(answers: list[Answer], own: list[tuple[Examined, bool]]) -> Logistic:
    """Prints mtrag's figures for questions that were not fitted on, and fits `grounded` to those beliefs."""
    folds = [fit_claims([answer for answer in answers if answer.fold != fold], own) for fold in range(FOLDS)]
    claims = [beliefs(folds[answer.fold], answer.claims) for answer in answers]
    edits = [beliefs(folds[answer.fold], answer.edits) for answer in answers]
    labels, shares = np.array([answer.faithful for answer in answers]), np.array([passed(each) for each in claims])
    summaries = [summarise(folds[answer.fold], answer.claims) for answer in answers]
    with_an_edit = [summarise(folds[each.fold], each.claims + each.edits[:1]) for each in answers if each.edits]
    rows = [*zip(summaries, labels, strict=True), *((summary, False) for summary in with_an_edit[::8])]
    grounded = Logistic.fit(rows, penalty=0.02)
    print(f"mtrag, {FOLDS}-fold by question:")
    print(f"  faithfulness AUROC {roc_auc_score(labels, shares):.3f}, mean where faithful {shares[labels].mean():.3f}")
    print(f"  grounded probability AUROC {roc_auc_score(labels, grounded.logits(summaries)):.3f}")
    print(f"  false edits caught {1 - passed([edit for each in edits for edit in each]):.3f}")
    return grounded


def fit_relevance(folder: Path, names: ModelNames) -> dict[str, Logistic]:
    reranker, embedder = CrossEncoder(names.reranker), Embedder(names.embedding)
    answering = CrossEncoder(names.answering) if names.answering else None
    prepare(reranker, embedder, *filter(None, [answering]))
    relevance = Relevance(reranker, embedder, answering)
    chunks, answers = [], []
    for case in own_cases():
        questions = case.get("questions", [])
        for query, holder, right in questions:
            chunks += [(query, text, index == holder) for index, text in enumerate(case["chunks"])]
            # Each question has three wrong answers, so its right one counts twice.
            answers += [(query, text, text == right) for text in [right, *(answer for *_, answer in questions)]]
    chunk_rows = [(relevance.chunk_features(query, text), label) for query, text, label in chunks]
    answer = Logistic.fit([(relevance.answer_features(query, text), label) for query, text, label in answers])
    if not answering:
        return {"chunk_unaided": Logistic.fit(chunk_rows), "answer_unaided": answer}
    return {
        "chunk": fit_chunks(folder, relevance, chunk_rows),
        "answer": answer,
        "closeness": fit_closeness(folder, relevance, chunks),
    }


def fit_chunks(folder: Path, relevance: Relevance, own: list[tuple[Features, bool]]) -> Logistic:
    """nomiracl says only whether any chunk is relevant, so each row is stood for by its likeliest chunk so far."""
    rows = read_rows(folder, "nomiracl")
    pools = [[relevance.chunk_features(row["query"], text) for text in row["chunks"]] for row in rows]
    labels = np.array([row["meta"]["any_chunk_relevant"] for row in rows])
    model = Logistic.fit(own)
    for _ in range(5):
        likeliest = [pool[model.logits(pool).argmax()] for pool in pools]
        model = Logistic.fit([*own, *zip(likeliest, labels, strict=True)])
    found = np.array([model.logits(pool).max() >= 0 for pool in pools])
    print(f"nomiracl, as fitted: balanced accuracy {balanced_accuracy_score(labels, found):.3f}")
    return model


def fit_closeness(folder: Path, relevance: Relevance, own: list[tuple[str, str, bool]]) -> Logistic:
    """clapnq's look-alikes set the mix of the two models. The scale is set by chunks such as a retriever returns."""
    rows = read_rows(folder, "clapnq")
    mix = Logistic.fit(
        [(relevance.closeness_features(row["query"], row["chunks"][0]), row["chunk_relevant"][0]) for row in rows]
    )
    logits = mix.logits([relevance.closeness_features(query, text) for query, text, _ in own])
    bias, slope = Logistic.fit([({"mix": x}, label) for x, (*_, label) in zip(logits, own, strict=True)]).weights
    mix.weights *= slope
    mix.weights[0] += bias
    return mix


def main(folder: Path) -> None:
    readers = Entailment(PRESETS["english"].entailment), Embedder(PRESETS["english"].embedding)
    prepare(*readers)
    answers, own = read_answers(folder, readers), read_own_claims(readers)
    models = fit_claims(answers, own) | {"grounded": cross_validate(answers, own)}
    for names in PRESETS.values():
        models |= fit_relevance(folder, names)
    WEIGHTS_FILE.write_text(json.dumps({name: model.as_json() for name, model in models.items()}, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
