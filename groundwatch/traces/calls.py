"""One model call: what of its prompt belongs to the current turn, and who asked."""

import re
from functools import cached_property

from groundwatch.traces.arguments import answer_field
from groundwatch.traces.messages import Message, ToolUse
from groundwatch.traces.steps import Step
from groundwatch.traces.tree import Tree
from groundwatch.traces.values import decode, is_broken_json

_ACTION = re.compile(r"^Action: *(\S+)\s+Action Input:", re.MULTILINE)
_OBSERVATION = "Observation:"


class Call:
    def __init__(self, step: Step, tree: Tree) -> None:
        self.step = step
        self.tree = tree
        self.messages = _with_spoken_tools(step.prompt)
        answered = [
            i for i, message in enumerate(self.messages[:-1]) if message.role == "assistant" and not message.calls
        ]
        # What an assistant says between a question and a tool's result does not end the turn.
        asked = max(
            (i for i, message in enumerate(self.messages) if message.role == "user" and message.text), default=0
        )
        turn_start = max((i + 1 for i in answered if i < asked), default=0)
        self.current = [m for i, m in enumerate(self.messages) if i >= turn_start or m.role == "system"]
        """Without the earlier turns of a chat."""

    @cached_property
    def texts(self) -> list[Message]:
        """The messages of this turn that the app wrote."""
        return [message for message in self.current if message.text and message.role != "assistant"]

    @cached_property
    def results(self) -> list[ToolUse]:
        """What tools returned in this turn, each named as its call was."""
        names = {call.id: call.name for message in self.current for call in message.calls}
        replied = self.step.reply.results if self.step.reply else []
        results = [result for message in self.current for result in message.results] + replied
        return [ToolUse(result.name or names.get(result.id, ""), result.id, result.value) for result in results]

    @cached_property
    def prompt_is_cut(self) -> bool:
        if any(self.tree.is_cut(message.text) for message in self.current):
            return True
        if any(isinstance(result.value, str) and self.tree.is_cut(result.value) for result in self.results):
            return True
        # Flat attributes survive where the request as one JSON value does not.
        flat = any(key.startswith(("llm.input_messages.", "gen_ai.prompt.0")) for key in self.step.attributes)
        values = (self.step.input, self.step.value("gen_ai.system_instructions"))
        return self.tree.length_limit is not None and not flat and any(map(is_broken_json, values))

    @cached_property
    def said(self) -> str | None:
        """The reply's text, unless the model went on to use a tool."""
        reply = self.step.reply
        if reply is None or self.step.span.failed:
            return None
        if reply.calls:  # Structured output often comes as a call to a tool that does not exist.
            return answer_field(reply.calls[0].value) if len(reply.calls) == 1 else None
        return None if _ACTION.search(reply.text) else reply.text

    @cached_property
    def asked(self) -> tuple[Step, str] | None:
        """The outermost step around this call that was given the question, and that question."""
        if named := nearest(self.tree.named_questions, self.step):
            earlier = [step for step in named if step.span.start <= self.step.span.end] or named[:1]
            if earlier[-1].questions:
                return earlier[-1], earlier[-1].questions[0][0]
        ancestors = [step for step in self.step.ancestors() if step.kind != "generation" or step.verbatim][::-1]
        for step in ancestors:
            if question := next((text for text, named in step.questions if self._was_asked(text, named, step)), None):
                return step, question
        if self.texts and not self.prompt_is_cut and any(message.role == "user" for message in self.texts):
            return None
        return next(((step, text) for step in ancestors for text, named in step.questions if named), None)

    def _was_asked(self, text: str, named: bool, around: Step) -> bool:
        """An argument is the question if this call, or a rewrite or a search before it, was given it."""
        text = text.strip()
        if not named and " " not in text and text.isascii():
            return any(message.text == text for message in self.texts)
        if any(text in message.text for message in self.texts if named or message.role == "user"):
            return True
        if any(
            text in message.text for message in self.messages if message.role == "user" and message not in self.texts
        ):
            return False  # An earlier turn's.
        for step in self.tree.retrievals + self.tree.generations:
            if step.span.start <= self.step.span.start and step is not self.step and step.is_within(around):
                given = (
                    [m.text for m in step.prompt[-2:]] if step.kind == "generation" else [q for q, _ in step.questions]
                )
                if any(text in other for other in given):
                    return True
        return named and any(text in question for question, _ in self.step.questions[:1])


def nearest(steps: list[Step], to: Step) -> list[Step]:
    """Those of the steps that share the closest ancestor with `to`; all of them if none shares any."""
    if len(steps) > 1:
        by_ancestor: dict[str, list[Step]] = {}
        for step in steps:
            for outer in (step, *step.ancestors()):
                by_ancestor.setdefault(outer.span.span_id, []).append(step)
        for outer in (to, *to.ancestors()):
            if within := by_ancestor.get(outer.span.span_id):
                return within
    return steps


def _with_spoken_tools(messages: list[Message]) -> list[Message]:
    """A ReAct agent calls its tools, and gets their results, in plain text."""
    read: list[Message] = []
    for message in messages:
        if message.role == "assistant" and (action := _ACTION.search(message.text)):
            message = Message("assistant", calls=[ToolUse(action[1], "", None)])
        elif read and read[-1].calls and message.text.startswith(_OBSERVATION):
            result = decode(message.text.removeprefix(_OBSERVATION).strip())
            message = Message("tool", results=[ToolUse(read[-1].calls[0].name, "", result)])
        read.append(message)
    return read
