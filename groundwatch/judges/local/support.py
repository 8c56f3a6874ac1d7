"""Whether the chunks support each claim.

Shared words show that a claim's matter is present, but miss a "not" or a swapped year. An NLI model sees those, but
rejects many a faithful summary. So a claim is supported as far as it is both present and unaltered, and each of the two
is a logistic model over both kinds of sign.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from groundwatch.judges.local.context import Context, Passage
from groundwatch.judges.local.entailment import Entailment, Inference
from groundwatch.judges.local.fitted import chance, logit
from groundwatch.judges.local.models import Embedder, cosine
from groundwatch.judges.local.signs import Signs, read_signs
from groundwatch.judges.protocol import ClaimReport
from groundwatch.judges.text.claims import Claim
from groundwatch.judges.text.questions import as_answer, as_statement, is_fragment, polarity, without_yes_or_no
from groundwatch.judges.text.words import content_keys, meaningful, read_words
from groundwatch.records import ClaimVerdict

PASS_MARK = 0.5
QUOTED = Inference(entailed=0.99, contradicted=0.0)
UNREAD = Inference(entailed=0.0, contradicted=0.0)
FOLLOWS, NOT_SAID = "It follows from the chunks.", "No chunk says this."


def features(signs: Signs, inference: Inference) -> dict[str, dict[str, float]]:
    """Each is signed so that more of it means more support."""
    entailed, contradicted = inference
    # The model's doubt counts for more where the pair is as short as those that it was trained on.
    simplicity = math.exp(-(((signs.size + len(content_keys(signs.premise))) / 18) ** 2))
    return {
        "present": {
            # The shares are fixed: fitted one by one to so few answers, they do worse on other sources.
            "backing": 3 * signs.overlap + entailed - 0.4 * math.log1p(signs.absent_words) * (1 - entailed),
            "restates_and_not_entailed": -signs.restates_query * (1 - entailed),
            "simple_and_entailed": simplicity * entailed,
            "simple_and_not_entailed": -simplicity * (1 - entailed),
        },
        "unaltered": {
            "entailed": entailed,
            "close_and_contradicted": -contradicted * signs.in_passage,
            "simple_and_contradicted": -simplicity * contradicted,
            "absent_number": -bool(signs.absent_numbers),
            "absent_name": -bool(signs.absent_names),
            "misplaced": -signs.misplaced,
            "replaced": -bool(signs.replaced),
            "unpaired": -signs.unpaired * signs.pairs_found,
            "negation_added": -signs.negation_added,
            "negation_flipped": -signs.negation_flipped,
        },
    }


class Belief(NamedTuple):
    present: float
    unaltered: float


def weigh(signs: Signs, inference: Inference) -> Belief:
    return Belief(**{name: chance(name, values) for name, values in features(signs, inference).items()})


def unexplained(signs: Signs, inference: Inference) -> float:
    """How many of the claim's words neither stand in the chunks nor follow from them."""
    return signs.absent_words * (1 - inference.entailed)


def answer_features(beliefs: Sequence[Belief], unexplained_words: float) -> dict[str, float]:
    """For the belief that all claims are supported. A product of their beliefs would count length as evidence."""
    present = [logit(belief.present) for belief in beliefs]
    return {
        "present": (min(present) + fmean(present)) / 2 - math.log1p(unexplained_words),
        # Short of a rejection, this belief only follows the NLI model, which `present` has counted.
        "unaltered": min(PASS_MARK, *(belief.unaltered for belief in beliefs)),
    }


class Finding(NamedTuple):
    belief: Belief
    passage: Passage
    reason: str
    unexplained_words: float = 0.0


class ClaimChecker:
    """For one query and its chunks, of which at least one holds a word."""

    def __init__(
        self, query: str, context: Context, model: Entailment, embedder: Embedder, across_languages: bool = False
    ) -> None:
        self._query, self._query_words = query, read_words(query)
        self._context, self._model = context, model
        self._embed = cache(embedder.embed)
        self._across_languages = across_languages

    def report(self, claims: Sequence[Claim]) -> ClaimReport:
        findings = [self._check(claim.text, alone=len(claims) == 1) for claim in claims]
        verdicts = [
            ClaimVerdict(
                text=claim.text,
                supported=min(belief) >= PASS_MARK,
                reason=reason,
                place=claim.place,
                chunk=passage.chunk,
                passage=passage.place,
                probability=round(min(belief), 4),
            )
            for claim, (belief, passage, reason, _) in zip(claims, findings, strict=True)
        ]
        unexplained_words = sum(found.unexplained_words for found in findings)
        probability = chance("grounded", answer_features([found.belief for found in findings], unexplained_words))
        return ClaimReport(claims=verdicts, probability=round(probability, 4))

    def signs_of(self, claim: str) -> Signs:
        return read_signs(claim, self._query_words, self._context, self._evidence(claim))

    def inference_of(self, claim: str, signs: Signs) -> Inference:
        if signs.quoted:
            return QUOTED
        inference = self._model.infer(signs.premise, claim)
        if inference.contradicted >= 0.5 and len(signs.evidence) > 1 and signs.in_passage >= 0.6:
            # The model takes a neighbouring fact, such as another thing's date, for a contradiction, so the best
            # passage must also contradict it alone. Where several fit as well, such as a table's row with the claim's
            # subject and another with its number, any of them will do.
            rivals = (self._context.premise([passage]) for passage in _best_fitting(claim, signs.evidence))
            alone = max((self._model.infer(premise, claim) for premise in rivals), key=lambda each: each.contradicted)
            return min(inference, alone, key=lambda each: each.contradicted)
        return inference

    def _check(self, claim: str, alone: bool) -> Finding:
        if (says_yes := polarity(claim)) is not None:
            return self._check_yes_or_no(says_yes, alone)
        if self._across_languages:
            return self._check_by_meaning(claim)
        claim = as_answer(self._query, claim) if alone and is_fragment(claim) else without_yes_or_no(claim)
        signs = self.signs_of(claim)
        is_hopeless = min(weigh(signs, QUOTED)) < PASS_MARK  # Whatever the model would say.
        inference = UNREAD if is_hopeless else self.inference_of(claim, signs)
        belief = weigh(signs, inference)
        reason = _reason(signs, inference, min(belief) >= PASS_MARK)
        return Finding(belief, signs.evidence[0], reason, unexplained(signs, inference))

    def _check_by_meaning(self, claim: str) -> Finding:
        """Where the chunks are in another language, their words prove nothing, and the model decides alone."""
        nearest = self._by_meaning(claim, self._context.passages)[:2]
        inference = self._model.infer(self._context.premise(nearest), claim)
        reason = FOLLOWS if inference.entailed >= PASS_MARK else NOT_SAID
        return Finding(Belief(inference.entailed, 1 - inference.contradicted), nearest[0], reason)

    def _by_meaning(self, claim: str, passages: list[Passage]) -> list[Passage]:
        return sorted(passages, key=lambda passage: -cosine(self._embed(claim), self._embed(passage.text)))

    def _evidence(self, claim: str) -> list[Passage]:
        """By shared words and, where they are few, by meaning."""
        keys, query_keys = content_keys(claim), meaningful(self._query_words)
        evidence = self._context.evidence(keys, query_keys)
        if sum(any(key in passage.keys for passage in evidence) for key in keys) > len(keys) / 2:
            return evidence
        nearest = self._by_meaning(claim, self._context.candidates(keys + query_keys))[0]
        return [nearest, *(passage for passage in evidence if passage is not nearest)]

    def _check_yes_or_no(self, says_yes: bool, alone: bool) -> Finding:
        statement = as_statement(self._query)
        evidence = self._evidence(statement)
        inference = self._model.infer(self._context.premise(evidence), statement)
        agrees, disagrees = inference if says_yes else reversed(inference)
        # Where more follows, that is the answer, and the first word need only not be wrong.
        belief = Belief(agrees if alone else 1.0, 1 - disagrees)
        outcome = "gives" if min(belief) >= PASS_MARK else "does not give"
        return Finding(belief, evidence[0], f"The passage {outcome} this answer to the question.")


def _best_fitting(claim: str, evidence: list[Passage]) -> list[Passage]:
    """The first passage, and those that have as many of the claim's words."""
    keys = set(content_keys(claim))
    return [passage for passage in evidence if len(keys & passage.keys) >= len(keys & evidence[0].keys)]


def _reason(signs: Signs, inference: Inference, supported: bool) -> str:
    if supported:
        if signs.quoted:
            return "The passage says so word for word."
        return FOLLOWS if inference.entailed >= 0.5 else "It keeps close to the chunks' words."
    if signs.absent_numbers:
        return f"No chunk gives this quantity: {', '.join(signs.absent_numbers)}."
    if inference.contradicted >= 0.5:
        return "The passage contradicts it."
    if signs.absent_names:
        return f"No chunk mentions {', '.join(signs.absent_names)}."
    if signs.negation_added or signs.negation_flipped:
        return "It differs from the passage by a negation."
    if signs.replaced:
        return f"The passage has something else in the place of {', '.join(signs.replaced)}."
    return NOT_SAID
