"""What an NLI model makes of a premise and a claim."""

import math
from typing import NamedTuple

from groundwatch.errors import SettingsError
from groundwatch.judges.local.models import CrossEncoder


class Inference(NamedTuple):
    entailed: float
    contradicted: float


class Entailment(CrossEncoder):
    def label_indexes(self) -> tuple[int, int | None]:
        """Of entailment and, unless the model has only two classes, of contradiction."""
        labels = [label.lower()[:6] for label in self.card.labels]
        if "entail" not in labels:
            raise SettingsError(
                f"The model {self.name!r} is no NLI model: none of its labels is `entailment`. "
                "For a chat model, add --judge openai."
            )
        return labels.index("entail"), labels.index("contra") if "contra" in labels else None

    def infer(self, premise: str, claim: str) -> Inference:
        """Where the pair is too long, every piece of the claim must follow from some piece of the premise."""
        return min(max(map(self._read, rows)) for rows in self.logits_by_piece(premise, claim))

    def _read(self, logits: list[float]) -> Inference:
        entailed, contradicted = self.label_indexes()
        odds = [math.exp(logit - max(logits)) for logit in logits]
        return Inference(odds[entailed] / sum(odds), 0.0 if contradicted is None else odds[contradicted] / sum(odds))
