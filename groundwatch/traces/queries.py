"""The user's own question behind a model call."""

from dataclasses import dataclass

from groundwatch.traces.arguments import questions_in
from groundwatch.traces.calls import Call
from groundwatch.traces.context import Context
from groundwatch.traces.messages import Message
from groundwatch.traces.prompts.questions import CONTEXT_MARK, marked_question, question_in_template
from groundwatch.traces.prompts.wording import QUESTION_LABEL, is_instruction
from groundwatch.traces.steps import Step
from groundwatch.traces.values import decode


@dataclass(slots=True)
class Query:
    text: str
    step: Step
    """Where it was read."""


def query_of(call: Call, context: Context, searches: list[Step], earlier: list[Call]) -> Query | None:
    """`searches` and `earlier` are the retrievals and the model calls of the same turn."""
    if call.asked:
        step, text = call.asked
        if step.verbatim or not (_holds_chunks(text, context) or call.tree.is_cut(text)):
            return Query(text, step)
    searched = [Query(text, step) for step in searches for text, _ in step.questions[:1] if not call.tree.is_cut(text)]
    known = [text for text, named in questions_in(call.step.read_variables()) if named] + [
        query.text for query in searched
    ]
    known = [text for text in known if not _holds_chunks(text, context)]
    text = _in_prompt(call, context, known)
    query = Query(text, call.step) if text else next(iter(searched), None)
    for other in reversed(earlier):
        # The prompt may hold a rewrite. The user's words are in the call that made it.
        if query and other.said and other.said.strip(' \n"') == query.text.strip():
            if original := _in_prompt(other, None, []):
                query = Query(original, other.step)
    return query


def _holds_chunks(text: str, context: Context) -> bool:
    """Whether an argument is a whole filled-in template, or the context."""
    return any(
        len(chunk := (item.text or "").strip()) > 20
        and len(text) > 20
        and (chunk[:200] in text or repr(chunk[:200])[1:-1] in text)
        for item in context.documents
    ) or any(message.text.strip() == text.strip() for message, _, _ in context.regions)


def _in_prompt(call: Call, context: Context | None, known: list[str]) -> str | None:
    users = [message for message in call.texts if message.role == "user"]
    if call.prompt_is_cut and (
        not users or call.tree.is_cut(users[-1].text) or not call.tree.is_cut(call.texts[0].text)
    ):
        return None
    for message in reversed(users):
        if (template := _without_context(message, context)) is None:
            return _in_plain_message(message.text, known, rewrites=context is None)
        if question := (
            marked_question(message.text)
            if isinstance(decode(message.text), dict)
            else question_in_template(template, known)
        ):
            if len(users) == 1 or (message is users[-1] and marked_question(template)):
                return question
    for message in reversed(call.texts):
        if question := marked_question(_without_context(message, context) or message.text):
            return question
    return None


def _in_plain_message(text: str, known: list[str], *, rewrites: bool) -> str:
    if text in known:
        return text
    if rewrites or QUESTION_LABEL.match(text) or text.startswith(("<", "{")) or is_instruction(text):
        if marked := marked_question(text):
            return question_in_template(text, known) or marked
        if is_instruction(text) and (":" in text or "\n" in text):
            return question_in_template(text, known) or text
    return text


def _without_context(message: Message, context: Context | None) -> str | None:
    """None if the message holds no context."""
    places = [(start, end) for holder, start, end in context.regions if holder is message] if context else []
    if not places:
        return None
    before, after = message.text[: places[0][0]], message.text[places[-1][1] :]
    # What shares a line with the first or last chunk is its label, unless it is the question.
    head, _, label = before.rpartition("\n")
    return (before if len(label) > 80 or "?" in label else head) + CONTEXT_MARK + after
