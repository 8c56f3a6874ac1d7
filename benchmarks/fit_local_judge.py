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
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.local_data import false_edits, read_rows
from groundwatch.judges.local.context import Context
from groundwatch.judges.local.entailment import Entailment
from groundwatch.judges.local.fitted import WEIGHTS_FILE
from groundwatch.judges.local.models import CrossEncoder, Embedder, prepare
from groundwatch.judges.local.options import PRESETS
from groundwatch.judges.local.support import PASS_MARK, ClaimChecker, answer_features, features
from groundwatch.judges.text.claims import Claim, split_claims
from groundwatch.judges.text.questions import polarity

Features = dict[str, float]
Examined = dict[str, Features]
Models = tuple[Entailment, Embedder]

REJECTED = {"present": 0.06, "unaltered": 0.03}
"""The share of the claims in faithful answers that each model may reject."""
CLAIM_LABEL_NOISE = (0.1, 0.8)
"""People labelled whole answers. The chance that one is faithful, given an unsupported claim and a supported one."""
FOLDS = 5


@dataclass
class Logistic:
    names: list[str]
    weights: Any

    @classmethod
    def fit(cls, rows: list[tuple[Features, bool]], noisy: int = 0, penalty: float = 0.05) -> "Logistic":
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
    return [features(*checker.examine(Claim(claim, (0, 0)), alone=False)) for claim in claims]


def read_answers(folder: Path, models: Models) -> list[Answer]:
    answers = []
    for row in read_rows(folder, "mtrag"):
        claims = [claim.text for claim in split_claims(row["answer"]) if polarity(claim.text) is None]
        examined = examine(row["query"], row["chunks"], claims, models)
        edits = [
            edit
            for claim, found in zip(claims, examined, strict=True)
            if row["faithful"] and found["present"]["in_passage"] >= 0.5
            for _, edit in false_edits(claim, row["chunks"], random.Random(claim))
        ]
        if claims:
            fold = zlib.crc32(row["query"].encode()) % FOLDS
            answers.append(Answer(row["faithful"], fold, examined, examine(row["query"], row["chunks"], edits, models)))
    return answers


def read_own_claims(models: Models) -> list[tuple[Examined, bool]]:
    cases = tomllib.loads(Path(__file__).with_name("local_claims.toml").read_text(encoding="utf-8"))["case"]
    return [
        (claim, label == "supported")
        for case in cases
        for label in ("supported", "unsupported")
        for claim in examine(case["query"], case["chunks"], case[label], models)
    ]


def fit_claims(answers: list[Answer], own: list[tuple[Examined, bool]]) -> dict[str, Logistic]:
    labelled = [(claim, answer.faithful) for answer in answers for claim in answer.claims]
    faithful = [claim for claim, label in labelled if label]
    altered = [edit for answer in answers for edit in answer.edits]
    altered += [claim for claim, label in own if not label and claim["present"]["in_context"] >= 0.75]
    unaltered = faithful + [claim for claim, label in own if label]
    models = {
        "present": Logistic.fit([(claim["present"], label) for claim, label in labelled + own], noisy=len(labelled)),
        "unaltered": Logistic.fit(
            [(claim["unaltered"], True) for claim in unaltered] + [(claim["unaltered"], False) for claim in altered]
        ),
    }
    for name, model in models.items():
        model.weights[0] -= np.quantile(model.logits([claim[name] for claim in faithful]), REJECTED[name])
    return models


def beliefs(models: dict[str, Logistic], claims: list[Examined]) -> list[float]:
    logits = [model.logits([claim[name] for claim in claims]) for name, model in models.items()] if claims else [[]]
    return list(expit(np.min(logits, axis=0)))


def cross_validate(answers: list[Answer], own: list[tuple[Examined, bool]]) -> Logistic:
    """Prints mtrag's figures for questions that were not fitted on, and fits `grounded` to those beliefs."""
    folds = [fit_claims([answer for answer in answers if answer.fold != fold], own) for fold in range(FOLDS)]
    held_out = [beliefs(folds[answer.fold], answer.claims) for answer in answers]
    edits = [belief for answer in answers for belief in beliefs(folds[answer.fold], answer.edits)]
    labels = np.array([answer.faithful for answer in answers])
    shares = np.array([np.mean(np.array(claims) >= PASS_MARK) for claims in held_out])
    summaries = [answer_features(claims) for claims in held_out]
    grounded = Logistic.fit(list(zip(summaries, labels, strict=True)), penalty=0.1)
    print(f"mtrag, {FOLDS}-fold by question:")
    print(f"  faithfulness AUROC {roc_auc_score(labels, shares):.3f}, mean where faithful {shares[labels].mean():.3f}")
    print(f"  grounded probability AUROC {roc_auc_score(labels, grounded.logits(summaries)):.3f}")
    print(f"  false edits caught {np.mean(np.array(edits) < PASS_MARK):.3f}")
    return grounded


def main(folder: Path) -> None:
    names = PRESETS["english"]
    readers, reranker = (Entailment(names.entailment), Embedder(names.embedding)), CrossEncoder(names.reranker)
    prepare(*readers, reranker)
    answers, own = read_answers(folder, readers), read_own_claims(readers)
    models = fit_claims(answers, own) | {"grounded": cross_validate(answers, own)}
    weights = {name: model.as_json() for name, model in models.items()} | {"relevant": {"bias": 0.0, "logit": 0.5}}
    WEIGHTS_FILE.write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
