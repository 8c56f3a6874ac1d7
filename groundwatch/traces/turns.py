"""The questions that a trace holds, each with its context and its final answer."""

from dataclasses import dataclass, replace

from groundwatch.traces.calls import Call, nearest
from groundwatch.traces.context import Context, context_of, distinct
from groundwatch.traces.conventions.recorded import Recorded
from groundwatch.traces.queries import Query, query_of
from groundwatch.traces.replies import as_shown, is_made_from, is_side_work
from groundwatch.traces.searches import Searches
from groundwatch.traces.steps import Step
from groundwatch.traces.tree import Tree

_MAX_CALLS = 300
"""Of a trace with more model calls, the last so many are read."""
_LOOK_BACK = 30


@dataclass(slots=True)
class Turn:
    query: Query | None
    context: Context
    answer: str
    step: Step
    """The answering span."""
    call: Call


def turns_in(tree: Tree) -> list[Turn]:
    recorded = [step for step in tree.generations if isinstance(step, Recorded)]
    if recorded:
        return [turn for step in recorded if (turn := _recorded_turn(step, tree))]
    reader = _Reader(tree)
    for step in tree.generations[-_MAX_CALLS:]:
        reader.read(Call(step, tree))
    return reader.finals() or _without_model_span(tree)


class _Reader:
    """Reads the model calls in order. Each that answers from a context is a candidate for its question."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._calls: list[Call] = []
        self._used: set[Step] = set()
        self._candidates: dict[object, list[Turn]] = {}

    def read(self, call: Call) -> None:
        said = call.said or _returned_for(call)
        if said:
            self._consider(call, said)
        self._calls.append(call)

    def finals(self) -> list[Turn]:
        finals = [_final(turns) for turns in self._candidates.values()]
        # A search tool may ask a model itself. Its answer went to the agent, not to the user.
        return [turn for turn in finals if not self._was_for_an_agent(turn)]

    def _consider(self, call: Call, said: str) -> None:
        retrievals = self._retrievals_for(call)
        fresh = [step for step in retrievals if step not in self._used]
        searches = Searches(call, fresh, [step for step in retrievals if step in self._used])
        returned = _returned(call)
        delivered = call.step.verbatim or (returned is not None and is_made_from(returned, said))
        context = self._with_drafts(call, context_of(call, searches), delivered=delivered)
        if context is None or (not delivered and is_side_work(call, context)):
            return
        query = query_of(call, context, searches.fresh, self._calls[-_LOOK_BACK:])
        answer = said if call.step.verbatim else as_shown(said, returned)
        key = (call.asked[0] if call.asked else None, query and query.text)
        self._candidates.setdefault(key, []).append(Turn(query, context, answer, call.step, call))
        if context.in_prompt or delivered or not call.asked:
            self._used.update(fresh)

    def _retrievals_for(self, call: Call) -> list[Step]:
        span = call.step.span
        # Another service's clock may be off.
        before = [
            s
            for s in self._tree.retrievals
            if s.span.start <= span.end
            or (
                s.span.resource.get("service.name") != span.resource.get("service.name")
                and len(self._tree.generations) == 1
            )
        ]
        before = [
            step for step in before if not step.span.failed and (step.span is span or not call.step.is_within(step))
        ]
        if call.asked:
            if within := [step for step in before if step.is_within(call.asked[0])]:
                return within
        return nearest(before, call.step) if len(self._tree.generations) > 1 and call.asked else before

    def _with_drafts(self, call: Call, context: Context | None, *, delivered: bool) -> Context | None:
        """A call that refines, combines or passes on earlier answers rests on their chunks too."""
        given = [message.text for message in call.texts] + [str(result.value) for result in call.results]
        earlier = [turn for turns in self._candidates.values() for turn in turns][-_LOOK_BACK:]
        drafts = [
            turn
            for turn in earlier
            if (turn.call.asked and turn.call.asked[0]) is (call.asked and call.asked[0])
            and any(turn.answer.strip() in text for text in given)
            and not (
                context
                and context.source == "retriever"
                and any(turn.answer.strip() in (d.text or "") for d in context.documents)
            )
        ]
        if not drafts or not (
            delivered
            or call.results
            or (context and context.in_prompt and context.source == "retriever" and call.asked)
        ):
            return (
                None
                if drafts
                and context
                and context.source == "prompt"
                and not call.asked
                and _only_drafts(context, drafts)
                else context
            )
        parts = [turn.context for turn in drafts]
        if context and context.in_prompt and not _only_drafts(context, drafts):
            parts.append(context)
        return replace(
            parts[-1],
            documents=distinct([document for part in parts for document in part.documents]),
            steps=list(dict.fromkeys(step for part in parts for step in part.steps)),
            guessed=any(part.guessed for part in parts),
            gap=next((part.gap for part in parts if part.gap), None),
            regions=context.regions if context else [],
        )

    def _was_for_an_agent(self, turn: Turn) -> bool:
        tool = next((step for step in turn.step.ancestors() if step.kind == "tool"), None)
        if tool is None:
            return False
        returned = _returned(turn.call)
        if returned is not None and is_made_from(returned, turn.answer):
            return False
        return any(not call.step.is_within(tool) for call in self._calls)


def _only_drafts(context: Context, drafts: list[Turn]) -> bool:
    return context.source != "retriever" and any(
        turn.answer.strip()[:80] in (item.text or "") for turn in drafts for item in context.documents
    )


def _returned(call: Call) -> str | None:
    """What the step that was asked gave back, or the outermost step within it that says."""
    outer = [step for step in call.step.ancestors() if call.asked is None or step.is_within(call.asked[0])]
    for step in reversed(outer if call.asked else outer[:1]):
        if step.kind not in ("generation", "tool") and (text := step.returned) and not call.tree.is_cut(text):
            return text
        if call.asked and step.output:
            break
    return None


def _returned_for(call: Call) -> str | None:
    """The answer, where the last model call's own span lacks it."""
    if call.step.reply or call.step.span.failed or call.asked is None:
        return None
    is_last = not any(
        step.span.start > call.step.span.start and step.is_within(call.asked[0]) for step in call.tree.generations
    )
    return _returned(call) if is_last else None


def _final(turns: list[Turn]) -> Turn:
    delivered = [turn for turn in turns if (text := _returned(turn.call)) and is_made_from(text, turn.answer)]
    confirmed = [turn for turn in turns if turn.context.in_prompt]
    return (delivered or confirmed or turns[:1])[-1]


def _recorded_turn(step: Step, tree: Tree) -> Turn | None:
    call = Call(step, tree)
    retrievals = [child for child in step.children if child.verbatim and child.kind == "retrieval"]
    if step.reply is None or not retrievals:
        return None
    searches = Searches(call, retrievals, [])
    context = Context(
        searches.documents(), "given", retrievals, gap=searches.gap if retrievals[0].documents is None else None
    )
    query = Query(step.prompt[0].text, step) if step.prompt else None
    return Turn(query, context, step.reply.text, step, call)


def _without_model_span(tree: Tree) -> list[Turn]:
    """Where the model's client is not instrumented, the step around a retrieval holds the question and the answer."""
    by_step: dict[Step, list[Step]] = {}
    for retrieval in tree.retrievals:
        asked = [
            step for step in retrieval.ancestors() if step.kind == "other" and any(named for _, named in step.questions)
        ]
        if asked and not any(step.span.start >= retrieval.span.start for step in tree.generations):
            by_step.setdefault(asked[-1], []).append(retrieval)
    turns = []
    for step, retrievals in by_step.items():
        call = Call(step, tree)
        searches = Searches(call, retrievals, [])
        documents, answer = searches.documents(), step.returned
        if (
            answer
            and not step.span.failed
            and not _is_only_context(answer, step, [item.text or "" for item in documents])
        ):
            context = Context(documents, "retriever", searches.fresh, in_prompt=False, gap=searches.gap)
            turns.append(Turn(Query(step.questions[0][0], step), context, answer, step, call))
    return turns


def _is_only_context(answer: str, step: Step, chunks: list[str]) -> bool:
    """Whether a step only searched and formatted, and the answer is still to come."""
    if isinstance(step.output, list) or answer.strip() == step.questions[0][0].strip():
        return True
    quoted = [chunk for chunk in chunks if chunk.strip()[:200] in answer]
    return (
        bool(quoted)
        and (len(quoted) == len(chunks) or len(quoted) > 1)
        and (len(chunks) > 1 or bool(step.span.parent_id))
    )
