"""What of a model's reply reached the user, and which replies were meant for the app alone."""

import re

from groundwatch.traces.arguments import answer_field
from groundwatch.traces.calls import Call
from groundwatch.traces.context import Context
from groundwatch.traces.prompts.structured import elements
from groundwatch.traces.searches import RERANKS
from groundwatch.traces.values import decode

_THINKING = re.compile(r"\s*<(think|thinking|reasoning|scratchpad)>.*?</\1>\s*", re.DOTALL)
_FINAL_ANSWER = re.compile(r"^(?:Final )?Answer: *", re.MULTILINE)
_DSPY_ANSWER = re.compile(r"\[\[ ## (?:answer|response) ## \]\]\s*(.*?)\s*(?:\[\[ ##|\Z)", re.DOTALL)
_FENCED_JSON = re.compile(r"\s*```(?:json)?\s*(\{.*\})\s*```\s*", re.DOTALL)
_VERDICT = re.compile(
    r"\W*(?:yes|no|true|false|(?:not |ir)?relevant|(?:not |un)?(?:grounded|supported|safe)|pass|fail|no_output"
    r"|[\d\s.,>\[\]]+|(?:doc: \d+, relevance: \d+\s*)+)\W*",
    re.IGNORECASE,
)
_SIDE_TASK = re.compile(
    r"\b(?:you are an? (?:\w+ )?(?:grader|evaluator|judge|classifier|reranker)|binary score"
    r"|(?:grade|rate|score|rank|rerank|assess|evaluate|judge|classify)\w* (?:the |these |each |how |whether )"
    r"|(?:is|are) (?:the|this|these) (?:\w+ )?(?:document|passage|chunk|context|answer)s? (?:relevant|supported|grounded)"
    r"|relevance score|return yes if|yes or no|'yes' or 'no')",
    re.IGNORECASE,
)
_WRITES_SOMETHING_ELSE = re.compile(
    r"\b(?:write|generate|create|suggest|give|propose|make|provide|produce)\b[^.\n]{0,50}"
    r"\b(?:title|follow[- ]?up questions|related questions|search (?:quer(?:y|ies)|keywords))\b"
    r"|\b(?:rephrase|rewrite|reformulate|condense)\b[^.\n]{0,40}\b(?:question|query)\b|\bstandalone question\b"
    r"|\bextract any part of the context\b",
    re.IGNORECASE,
)


def is_side_work(call: Call, context: Context | None) -> bool:
    """A rewrite, a grade, a ranking or a title."""
    said = (call.said or "").strip()
    if any(
        step.kind in ("retrieval", "rerank") or (step.kind == "other" and _only_reranks(step.span.name))
        for step in call.step.ancestors()
    ):
        return True
    later = (step for step in call.tree.retrievals if step.span.start > call.step.span.start)
    if any(query.strip() == said.strip('"') for step in later for query, _ in step.questions[:1]):
        return True
    is_data = isinstance(decode(said), dict | list) and answer_field(said) is None
    if is_data or (len(said) < 200 and _VERDICT.fullmatch(said)):
        return said.lower().startswith("doc:") or bool(_SIDE_TASK.search(_instructions(call, context)))
    # A prompt that asks for an answer may ask for a title or follow-up questions as well.
    instructions = _instructions(call, context)
    task = _WRITES_SOMETHING_ELSE.search(instructions)
    return bool(task) and not re.search(
        r"\b(?:answer|reply|respond)\b (?:the|only|using|from|based|with|questions)", instructions, re.IGNORECASE
    )


def as_shown(said: str, returned: str | None) -> str:
    """The reply as the user got it. `returned` is what the step around the call gave back."""
    own = _without_workings(said)
    if returned is None or returned == said:
        return answer_field(said) or returned or own
    return returned if is_made_from(returned, said) else own


def is_made_from(returned: str, said: str) -> bool:
    """Whether an app's output is this reply, perhaps parsed or with sources appended."""
    own, returned = _without_workings(said).strip(), returned.strip()
    if returned == own or returned == said.strip() or (len(own) > 20 and returned.startswith(own)):
        return True
    has_markup = said.lstrip().startswith(("{", "<", "[[", "```", "Thought:"))
    return returned in said and (has_markup or len(returned) > len(said) * 0.6)


def _without_workings(said: str) -> str:
    if thinking := _THINKING.match(said):
        said = said[thinking.end() :] or said
    fenced = _FENCED_JSON.fullmatch(said)
    if field := answer_field(fenced[1] if fenced else said):
        return field
    if said.lstrip().startswith("<") and (
        tags := [tag for tag in elements(said) if tag.name in ("answer", "response")]
    ):
        return said[tags[-1].body].strip() or said
    if said.startswith("[[ ##") and (marked := _DSPY_ANSWER.search(said)):
        return marked[1] or said
    if said.startswith(("Thought:", "Final Answer:")) and (final := _FINAL_ANSWER.search(said)):
        return said[final.end() :].strip() or said
    return said


def _only_reranks(name: str) -> bool:
    return bool(RERANKS.search(name)) and not re.search(r"rag|answer|chain|pipeline|ask|chat|/", name, re.IGNORECASE)


def _instructions(call: Call, context: Context | None) -> str:
    """The prompt without its chunks and without the user's own words."""
    parts = []
    for message in call.texts:
        places = [(start, end) for holder, start, end in context.regions if holder is message] if context else []
        text = message.text[: places[0][0]] + "\n" + message.text[places[-1][1] :] if places else message.text
        parts.append(text.replace(call.asked[1], "") if call.asked else text)
    return "\n".join(parts)[:4000]
