"""The chunks that one model call was given. The prompt decides; the other spans tell where its chunks begin and end."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from groundwatch.records import ChunkSource
from groundwatch.traces.calls import Call
from groundwatch.traces.documents import Document, documents_in
from groundwatch.traces.locating import locate
from groundwatch.traces.messages import Message
from groundwatch.traces.prompts.regions import Clues, find_context
from groundwatch.traces.prompts.splitting import SHIELD
from groundwatch.traces.prompts.structured import Region
from groundwatch.traces.searches import Searches, documents_elsewhere, gap_by_length, tool_documents
from groundwatch.traces.steps import Step
from groundwatch.traces.values import named_values

_SENTENCE = re.compile(r"(?:^|(?<=[.!?。\n]))[^.!?。\n:{}<>=|]{30,}+[.!?。]")
_UNEXPLAINED = 150
"""Characters of prose between two known chunks, from which on it is context of its own and no label."""


@dataclass(slots=True)
class Context:
    documents: list[Document]
    source: ChunkSource
    steps: list[Step]
    """Where the documents were read."""
    in_prompt: bool = True
    """The prompt confirms that the call was given them."""
    guessed: bool = False
    gap: str | None = None
    regions: list[tuple[Message, int, int]] = field(default_factory=list)
    """The part of each message that they take up."""


def context_of(call: Call, searches: Searches) -> Context | None:
    """None if nothing suggests that the call was given any."""
    if searches.verbatim:
        return _as_recorded(searches, in_prompt=True)
    known = _find_in_prompt(call, searches.lists, "retriever", with_history=bool(searches.fresh))
    if known and not searches.gap and not call.prompt_is_cut and not _leaves_prose_unexplained(known):
        return known
    if not (call.prompt_is_cut and searches.fresh and not searches.gap):
        if shown := _as_shown(call, searches, known):
            return shown
    if known and not call.prompt_is_cut:
        return replace(known, gap=searches.gap)
    return _as_recorded(searches, in_prompt=known is not None) if searches.fresh else None


def _as_shown(call: Call, searches: Searches, known: Context | None) -> Context | None:
    """What the prompt holds, where no retriever accounts for it."""
    others = _find_in_prompt(call, documents_elsewhere(call), "retriever", with_history=False)
    if others and not call.prompt_is_cut and not _leaves_prose_unexplained(others):
        enough = max(searches.count or 0, len(known.documents) + 1 if known else 0)
        if len(others.documents) >= enough or (not known and searches.gap):
            return _with_ids(others, searches)
    attached = documents_in([part for message in call.current for part in message.documents])
    read = (
        Context(attached, "prompt", [call.step])
        if attached
        else _from_tools(call) or _from_wording(call, searches, known)
    )
    if read is None or (known and not searches.gap and not _covers(read, known)):
        return others
    if call.prompt_is_cut and not any(
        end < len(message.text) - 1 and message.text[end:].strip() for message, _, end in read.regions
    ):
        return replace(read, gap=gap_by_length(call.tree))
    return _with_ids(read, searches)


def _as_recorded(searches: Searches, *, in_prompt: bool) -> Context:
    documents, steps = searches.documents(), searches.fresh
    return Context(documents, "retriever", steps, in_prompt, any(step.guessed for step in steps), searches.gap)


def _find_in_prompt(
    call: Call, lists: list[tuple[Step, list[Document]]], source: ChunkSource, *, with_history: bool
) -> Context | None:
    if not lists:
        return None
    groups = [documents for _, documents in lists]
    results = [Message("tool", _flatten(result.value)) for result in call.results]
    attached = [Message("user", _flatten(message.documents)) for message in call.current if message.documents]
    # Some apps hand the context over as a turn of its own, before the question.
    for messages in (call.texts + attached + results, call.messages if with_history else []):
        found = [(message, located) for message in messages if (located := locate(groups, message.text))]
        if found:
            documents = distinct([item.document for _, located in found for item in located])
            texts = {document.text for document in documents}
            steps = [step for step, listed in lists if any(document.text in texts for document in listed)]
            context = Context(documents, source, steps or [lists[0][0]])
            context.regions = [(message, item.start, item.end) for message, located in found for item in located]
            return context
    return None


def _flatten(value: Any) -> str:
    return "\n".join(item for _, item in named_values(value) if isinstance(item, str))


def _leaves_prose_unexplained(context: Context) -> bool:
    """As when the app widens each hit to the passage around it, or adds texts from a search that left no span."""
    for (message, _, end), (following, start, _) in zip(context.regions, context.regions[1:], strict=False):
        if following is message and message.role != "tool" and start - end > _UNEXPLAINED:
            between = message.text[end:start]
            for document in context.documents:  # Two searches may have put the same text in twice.
                between = between.replace((document.text or "").strip(), "")
            if sum(map(len, _SENTENCE.findall(between))) > _UNEXPLAINED:
                return True
    return False


def _covers(read: Context, known: Context) -> bool:
    return sum(len(item.text or "") for item in read.documents) > sum(len(item.text or "") for item in known.documents)


def _from_tools(call: Call) -> Context | None:
    found = tool_documents(call)
    return found and Context(
        distinct(found.pieces.documents), "tool", found.steps, guessed=found.pieces.guessed, gap=found.gap
    )


def _from_wording(call: Call, searches: Searches, known: Context | None) -> Context | None:
    users = [message for message in call.texts if message.role == "user"]
    questions = [call.asked[1].strip()] if call.asked else []
    questions += searches.queries + [message.text.strip() for message in users[-1:]]
    found: list[tuple[Message, Region]] = []
    # The longest message is the one to hold a search's result that nothing announces.
    longest = max(call.texts, key=lambda message: len(message.text), default=None)
    for message in call.texts:
        others = [question for question in questions if len(question) < len(message.text) / 2]
        alone = not users or (message.role == "user" and len(users) == 1)
        clues = Clues(
            others, alone, bool(searches.fresh) and searches.count != 0 and message is longest, searches.count
        )
        if message.text.strip() not in searches.queries and (region := find_context(_shielded(message, known), clues)):
            found.append((message, region))
    # Instructions that speak about the context can pass for a little of it.
    if len(found) > 1:
        most = max(region.end - region.start for _, region in found)
        found = [
            (message, region)
            for message, region in found
            if message.role == "user" or region.end - region.start == most or not region.pieces.guessed
        ]
    if not found:
        return None
    documents = [document for _, region in found for document in region.pieces.documents]
    for document in documents:
        document.text = document.text and document.text.replace(SHIELD, "\n")
    regions = [(message, region.start, region.end) for message, region in found]
    guessed = any(region.pieces.guessed for _, region in found)
    return Context(distinct(documents), "prompt", [call.step], guessed=guessed, regions=regions)


def _shielded(message: Message, known: Context | None) -> str:
    """With no line breaks inside the chunks that are known, so that none of them is cut in two."""
    text = message.text
    for holder, start, end in known.regions if known else ():
        if holder is message:
            text = text[:start] + text[start:end].replace("\n", SHIELD) + text[end:]
    return text


def _with_ids(context: Context, searches: Searches) -> Context:
    """A retriever that recorded only ids and scores lists them in the prompt's order, unless they were reranked."""
    listed = searches.documents(with_text=False)
    if not context.guessed and len(listed) <= len(context.documents) == searches.count and not searches.reranked:
        for index, (read, known) in enumerate(zip(context.documents, listed, strict=False)):
            if not known.text or (read.text or "").startswith(known.text.strip()[:40]):
                score = read.score if known.score is None else known.score
                context.documents[index] = Document(read.text, known.id or read.id, score)
    return context


def distinct(documents: list[Document]) -> list[Document]:
    unique: dict[str | None, Document] = {}
    for document in documents:
        unique.setdefault(document.text, document)
    return list(unique.values())
