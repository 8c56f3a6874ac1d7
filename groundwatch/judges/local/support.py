"""Whether the chunks support each claim.

Shared words show that a claim's matter is present, but miss a "not" or a swapped year. An NLI model sees those, but
rejects many a faithful summary. So a claim is supported as far as it is both present and unaltered, and each of the two
is a logistic model over both kinds of sign.
"""

import math
from functools import cache
from statistics import fmean

from groundwatch.judges.local.context import MOST_PASSAGES, Context, Passage
from groundwatch.judges.local.entailment import Entailment, Inference
from groundwatch.judges.local.fitted import chance
from groundwatch.judges.local.models import Embedder, cosine
from groundwatch.judges.local.signs import Signs, read_signs
from groundwatch.judges.text.claims import Claim
from groundwatch.judges.text.questions import as_statement, is_fragment, polarity
from groundwatch.judges.text.words import content_keys, meaningful, read_words
from groundwatch.records import ClaimVerdict

PASS_MARK = 0.5
QUOTED = Inference(entailed=0.99, contradicted=0.0)
UNRELATED = Inference(entailed=0.0, contradicted=0.0)


def features(signs: Signs, inference: Inference) -> dict[str, dict[str, float]]:
    """Each is signed so that more of it means more support."""
    entailed, contradicted = inference
    # The model's doubt counts for more where the pair is as short as those that it was trained on.
    simplicity = math.exp(-(((signs.size + len(content_keys(signs.premise))) / 20) ** 2))
    return {
        "present": {
            "entailed": entailed,
            "in_context": signs.in_context,
            "in_passage": signs.in_passage,
            "pairs_found": signs.pairs_found,
            "absent_words": -math.sqrt(signs.size * (1 - signs.in_context)),
            "simple_and_entailed": simplicity * entailed,
            "simple_and_not_entailed": -simplicity * (1 - entailed),
        },
        "unaltered": {
            "entailed": entailed,
            "contradicted": -contradicted,
            "close_and_contradicted": -contradicted * signs.in_passage,
            "simple_and_contradicted": -simplicity * contradicted,
            "absent_number": -bool(signs.absent_numbers),
            "absent_name": -bool(signs.absent_names),
            "misplaced": -signs.misplaced,
            "replaced_specific": -any(word.is_specific for word in signs.replaced),
            "replaced_word": -bool(signs.replaced) * (1 - entailed),
            "negation_added": -signs.negation_added,
            "negation_flipped": -signs.negation_flipped,
        },
    }


def belief(signs: Signs, inference: Inference) -> float:
    return min(chance(name, values) for name, values in features(signs, inference).items())


def answer_features(beliefs: list[float]) -> dict[str, float]:
    """For the belief that all claims are supported. A product of the beliefs would count length as evidence."""
    return {"weakest": min(beliefs), "mean": fmean(beliefs)}


class ClaimChecker:
    """For one query and its chunks, of which at least one holds a word."""

    def __init__(self, query: str, context: Context, model: Entailment, embedder: Embedder) -> None:
        self._query, self._query_words = query, read_words(query)
        self._context, self._model = context, model
        self._embed = cache(embedder.embed)

    def check(self, claim: Claim, alone: bool) -> ClaimVerdict:
        if (says_yes := polarity(claim.text)) is not None:
            return self._check_yes_or_no(claim, says_yes, alone)
        signs, inference = self.examine(claim, alone)
        probability = belief(signs, inference)
        return _verdict(claim, signs, probability, _reason(signs, inference, probability >= PASS_MARK))

    def examine(self, claim: Claim, alone: bool) -> tuple[Signs, Inference]:
        signs = read_signs(claim.text, self._query_words, self._context, self._evidence(claim.text))
        if signs.quoted:
            return signs, QUOTED
        if signs.size >= 8 and signs.in_context < 0.2:
            return signs, UNRELATED
        hypothesis = f"{self._query} {claim.text}" if alone and is_fragment(claim.text) else claim.text
        return signs, self._model.infer(signs.premise, hypothesis)

    def _evidence(self, claim: str) -> list[Passage]:
        """By shared words and, where they are few, by meaning."""
        keys, query_keys = content_keys(claim), meaningful(self._query_words)
        evidence = self._context.evidence(keys, query_keys)
        if len(evidence[0].keys.intersection(keys)) >= len(set(keys)) / 2:
            return evidence
        nearest = max(
            self._context.candidates(keys + query_keys),
            key=lambda passage: cosine(self._embed(claim), self._embed(passage.text)),
        )
        return [nearest, *(passage for passage in evidence if passage is not nearest)][:MOST_PASSAGES]

    def _check_yes_or_no(self, claim: Claim, says_yes: bool, alone: bool) -> ClaimVerdict:
        statement = as_statement(self._query)
        signs = read_signs(statement, [], self._context, self._evidence(statement))
        inference = self._model.infer(signs.premise, statement)
        agrees, disagrees = inference if says_yes else reversed(inference)
        # Where more follows, that is the answer, and the first word need only not be wrong.
        probability = agrees if alone and content_keys(statement) else 1 - disagrees
        outcome = "gives" if probability >= PASS_MARK else "does not give"
        return _verdict(claim, signs, probability, f"The passage {outcome} this answer to the question.")


def _verdict(claim: Claim, signs: Signs, probability: float, reason: str) -> ClaimVerdict:
    return ClaimVerdict(
        text=claim.text,
        supported=probability >= PASS_MARK,
        reason=reason,
        place=claim.place,
        chunk=signs.evidence[0].chunk,
        passage=signs.evidence[0].place,
        probability=round(probability, 4),
    )


def _reason(signs: Signs, inference: Inference, supported: bool) -> str:
    if supported:
        if signs.quoted:
            return "The passage says so word for word."
        return "It follows from the chunks." if inference.entailed >= 0.5 else "It keeps close to the chunks' words."
    if signs.absent_numbers:
        return f"No chunk gives this quantity: {', '.join(signs.absent_numbers)}."
    if inference.contradicted >= 0.5:
        return "The passage contradicts it."
    if signs.absent_names:
        return f"No chunk mentions {', '.join(signs.absent_names)}."
    if signs.negation_added or signs.negation_flipped:
        return "It differs from the passage by a negation."
    if signs.replaced:
        return f"The passage has something else in the place of {', '.join(word.text for word in signs.replaced)}."
    return "No chunk says this."
