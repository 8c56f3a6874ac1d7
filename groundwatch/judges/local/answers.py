"""How well an answer meets its question: every part answered, and little else said."""

from statistics import fmean

from groundwatch.judges.local.context import Context
from groundwatch.judges.local.models import cosine
from groundwatch.judges.local.relevance import Relevance
from groundwatch.judges.protocol import AnswerRating
from groundwatch.judges.text.claims import declines, statements
from groundwatch.judges.text.evasions import is_evasive, vagueness
from groundwatch.judges.text.questions import is_fragment, is_yes_or_no, polarity, split_question, wants_number
from groundwatch.judges.text.words import content_keys, read_words
from groundwatch.records import Interaction

FITTING_FRAGMENT = 0.95
ON_TOPIC = 0.3
"""The cosine to the query, or to the sentence nearest it, from which a sentence is not padding."""
PADDING_COST = 0.5
VAGUENESS_COST = 0.3


def rate_answer(interaction: Interaction, relevance: Relevance) -> AnswerRating:
    query = interaction.query
    if declines(interaction.answer):
        return AnswerRating(reason="The answer declines to answer.", evasive=True)
    sentences = [statement.text for statement in statements(interaction.answer)]
    direct = [sentence for sentence in sentences if not is_evasive(sentence, query)]
    if not direct:
        return AnswerRating(reason="The answer talks around the question without answering it.", evasive=True)

    parts = split_question(query)
    answered = [_answered(part, direct, interaction, relevance) for part in parts]
    padding = len(sentences) - _count_on_topic(query, direct, relevance)
    met = sum(chance >= 0.5 for chance in answered)
    if len(parts) > 1:
        reason = f"The answer meets {met} of the question's {len(parts)} parts."
    else:
        reason = f"The answer {'meets' if met else 'does not meet'} the question."
    if met and padding:
        reason += f" Sentences beside the point: {padding} of {len(sentences)}."
    value = fmean(answered) * (1 - PADDING_COST * padding / len(sentences))
    return AnswerRating(reason=reason, relevance=round(value, 4))


def _answered(question: str, sentences: list[str], interaction: Interaction, relevance: Relevance) -> float:
    first = sentences[0]
    if is_yes_or_no(question) and polarity(first) is not None:
        return FITTING_FRAGMENT
    text = " ".join(sentences)
    if len(sentences) == 1 and is_fragment(first):
        if wants_number(question) and any(word.kind == "number" for word in read_words(first)):
            return FITTING_FRAGMENT
        text = _in_its_passage(first, question, interaction)
    return relevance.answers(question, text) * (1 - VAGUENESS_COST * vagueness(text, question))


def _in_its_passage(fragment: str, question: str, interaction: Interaction) -> str:
    """The sentence that a fragment was taken from, which shows what it is about."""
    context, keys = Context([chunk.text for chunk in interaction.chunks]), content_keys(fragment)
    if not keys or not all(key in context for key in keys):
        return fragment
    return context.premise(context.evidence(keys, content_keys(question)))


def _count_on_topic(query: str, sentences: list[str], relevance: Relevance) -> int:
    if len(sentences) == 1:
        return 1
    asked, vectors = relevance.embed(query), [relevance.embed(sentence) for sentence in sentences]
    core = max(vectors, key=lambda vector: cosine(asked, vector))
    return sum(
        polarity(sentence) is not None or max(cosine(asked, vector), cosine(core, vector)) >= ON_TOPIC
        for sentence, vector in zip(sentences, vectors, strict=True)
    )
