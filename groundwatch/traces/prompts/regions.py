"""Finding where a prompt's context starts and ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from groundwatch.traces.prompts import wording
from groundwatch.traces.prompts.splitting import NAMED_NUMBER, opens_with_marks
from groundwatch.traces.prompts.structured import Region, elements, in_block, in_data, in_tags
from groundwatch.traces.prompts.wording import CONTEXT_WORD, MENTIONS_CONTEXT, RULE, asks, is_instruction

_LINE = re.compile(r"[^\n]+")
_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*\n\s*|\n[ \t]*(?:[-=*_#~+]{3,}+|```|\"\"\")[ \t]*\n\s*")
_INLINE_LABEL = re.compile(rf"[^\n:：]{{0,200}}?{CONTEXT_WORD}[^\n:：.]{{0,60}}[:：]\**[ \t]*", re.IGNORECASE)
_SOURCE_FIELD = re.compile(r"\s*(?:source|document|content|title|quelle|fuente)(?:[ _]\w+)?: ", re.IGNORECASE)
_POINTS_AHEAD = re.compile(
    r"\b(?:below|following|follows?|these|this|here|provided|retrieved|folgende\w*|unten|suivante?s?|ci-dessous"
    r"|siguientes?|seguintes?|abaixo|seguent[ei]|volgende|onderstaande|ниже|следующ\w*)\b|以下|次の|下面|다음|아래",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(
    rf"\b(?:given|using|from|based on|according to) the (?:above {CONTEXT_WORD}|above text|{CONTEXT_WORD} above)",
    re.IGNORECASE,
)
_ANY_LABEL_LINE = re.compile(r"[^\n.?!。]{1,60}[:：]\s*")
_EXPECTS_QUESTION = re.compile(r"question|query|answer|context|kontext|frage|pregunta|質問|问题|질문", re.IGNORECASE)
_SHOWS_A_FORMAT = re.compile(r"\bformat|example|schema|like this", re.IGNORECASE)
_MIN_CONTEXT = 40
_MAX_LINES_BEFORE = 400
_MAX_TRAILING = 12
_MAX_MARKS_TRIED = 4


@dataclass(slots=True)
class Clues:
    """What the rest of the trace says about a message."""

    questions: list[str]
    """Texts that may be the question."""
    holds_question: bool
    """No other message asks the question, so this one must."""
    retrieved: bool = False
    """The message holds a search's result, even if nothing announces it."""
    expected: int | None = None


def find_context(text: str, clues: Clues) -> Region | None:
    labelled = _by_wording(text, clues)
    marked_up = in_tags(text, clues.expected) or in_data(text)
    # Markup that covers only a part of the announced context belongs to a chunk, such as a sample of code.
    if marked_up is None or (labelled and _is_part_of(marked_up, labelled, text)):
        return labelled
    introduction = text[: marked_up.start].rstrip().rpartition("\n")[2]
    if text.startswith(("{", "["), marked_up.start) and _SHOWS_A_FORMAT.search(introduction) and not labelled:
        return None
    announced = labelled or clues.retrieved or MENTIONS_CONTEXT.search(text[: marked_up.start + 60].replace("_", " "))
    return marked_up if announced or len(marked_up.pieces.documents) > 1 else None


def _is_part_of(inner: Region, outer: Region, text: str) -> bool:
    around = text[outer.start : inner.start].strip(), text[inner.end : outer.end].strip()
    own_tag = text.startswith("<", inner.start) and MENTIONS_CONTEXT.search(
        text[inner.start : inner.start + 30].partition(">")[0].replace("_", " ")
    )
    return not own_tag and outer.start <= inner.start and inner.end <= outer.end and sum(map(len, around)) > 80


def _by_wording(text: str, clues: Clues) -> Region | None:
    for label_start, start in _starts(text, clues):
        label = text[label_start:start].strip()
        if label and f"\n{label}\n" in text[start:]:  # It stands before each chunk.
            start = label_start
        end = _end(text, start, clues)
        block = text[start:end].strip()
        # A label with nothing under it is a search that found nothing.
        is_empty = wording.NOTHING_FOUND.fullmatch(block) and (block or end < len(text) or _is_context_label(label))
        is_surely_context = label and _is_short_label(label) and (clues.retrieved or is_empty)
        if len(block) >= _MIN_CONTEXT or is_surely_context:
            return Region(label_start if _is_short_label(label) else start, end, in_block(block, clues.expected))
    return None


def _starts(text: str, clues: Clues) -> Iterator[tuple[int, int]]:
    """Where the context may start, likeliest first: the start of its label, and its own."""
    after_examples = _end_of_examples(text)
    starts = list(islice(_labelled_starts(text, after_examples), 3))
    introduced = _after_introduction(text, after_examples, clues)
    if introduced is not None:
        # A label well into what was introduced as the context belongs to a chunk.
        label_start, start = starts[0] if starts else (0, 0)
        label = text[label_start:start]
        is_plain = _is_context_label(label) or _announces(label)
        is_within = len(text[introduced:label_start].strip()) > 100 and not is_plain
        starts.insert(0 if is_within else len(starts), (introduced, introduced))
    yield from starts


def _end_of_examples(text: str) -> int:
    """Worked examples repeat the template's own `Context:` label."""
    labels = [line for line in _LINE.finditer(text) if _is_context_label(line[0].partition(":")[0])]
    if len(labels) > 1 and wording.ANSWER_LABEL.search(text, labels[-2].end(), labels[-1].start()):
        return labels[-1].start()
    return 0


def _labelled_starts(text: str, start: int) -> Iterator[tuple[int, int]]:
    marks = 0
    for line in islice(_LINE.finditer(text, start), _MAX_LINES_BEFORE):
        is_mark = bool(NAMED_NUMBER.match(line[0]) or _SOURCE_FIELD.match(line[0]))
        marks += is_mark
        if is_mark and marks <= _MAX_MARKS_TRIED and opens_with_marks(text[line.start() :]):
            yield line.start(), line.start()
        elif length := _label_length(line[0]):
            end = line.start() + length
            following = text[end : end + 600].lstrip()
            leads_to_rules = is_instruction(following) and not _is_context_label(line[0][:length])
            if not leads_to_rules and not _is_context_label(following.partition("\n")[0]):
                yield line.start(), end


def _label_length(line: str) -> int:
    """How much of a line announces the context; 0 if it does not."""
    content = line.strip()
    if wording.START_MARK.fullmatch(content):
        return len(line)
    is_question = wording.QUESTION_LABEL.match(content)
    if is_question or content.startswith("<") or not MENTIONS_CONTEXT.search(content[:1000].replace("_", " ")):
        return 0
    inline = _INLINE_LABEL.match(line)
    if inline and _is_context_label(inline[0]):
        return inline.end()
    if content.rstrip("*").endswith((":", "：")) or (":" not in content and _is_short_label(content)):
        return len(line)
    announces = inline and (_is_short_label(inline[0]) or is_instruction(inline[0]) or _POINTS_AHEAD.search(inline[0]))
    return inline.end() if inline and announces else 0


def _is_short_label(text: str) -> bool:
    words = text.strip(" \t\n#*=-[]【】:：").replace("_", " ")
    return (
        len(words) <= 50
        and words.count(" ") < 4
        and not words.endswith((".", "?", "。", "？"))
        and not text.lstrip().startswith(("- ", "* "))
    )


def _is_context_label(text: str) -> bool:
    words = text.strip(" \t\n#*=-[]【】:：").lower()
    return (
        len(words) < 30
        and words.count(" ") < 2
        and words.endswith(("context", "kontext", "contexte", "contexto", "documents", "passages"))
    )


def _after_introduction(text: str, start: int, clues: Clues) -> int | None:
    """The first paragraph that is neither an instruction nor the question, if context is to be expected there."""
    expected = clues.retrieved or bool(_POINTS_BACK.search(text, max(0, len(text) - 1000)))
    for paragraph in islice(_paragraphs(text, start, len(text)), _MAX_LINES_BEFORE):
        content = text[paragraph].strip()
        opening, _, rest = (part.strip() for part in content.partition("\n"))
        is_first = paragraph.start == start
        is_label = opening.endswith((":", "："))
        if is_instruction(content) or (is_first and (is_label or _announces(opening)) and not asks(content)):
            expected = expected or _announces(content if is_instruction(content) else opening)
            if expected and (is_label or _announces(opening)) and _is_context_itself(rest):
                return text.index(rest, paragraph.start)
        elif not (_is_template(content) or (clues.holds_question and is_first and _is_question(content, clues))):
            return paragraph.start if expected else None
    return None


def _announces(text: str) -> bool:
    return len(text) < 2000 and bool(MENTIONS_CONTEXT.search(text) and _POINTS_AHEAD.search(text))


def _is_context_itself(rest: str) -> bool:
    """Whether what follows an introduction, with no blank line between, is more than further instructions."""
    lines = rest.split("\n")[:3]
    return len(rest) >= _MIN_CONTEXT and not any(
        is_instruction(line) or _is_template(line.strip()) for line in lines if line
    )


def _is_template(paragraph: str) -> bool:
    labels = (wording.QUESTION_LABEL, wording.RULES_LABEL, wording.HISTORY_LABEL)
    return not paragraph or bool(RULE.fullmatch(paragraph)) or any(label.match(paragraph) for label in labels)


def _is_question(paragraph: str, clues: Clues) -> bool:
    return paragraph in clues.questions or (asks(paragraph) and len(paragraph) < 500)


def _paragraphs(text: str, start: int, end: int) -> Iterator[slice]:
    for gap in _PARAGRAPH_BREAK.finditer(text, start, end):
        yield slice(start, gap.start())
        start = gap.end()
    yield slice(start, end)


def _end(text: str, start: int, clues: Clues) -> int:
    question = _question_start(text, start, clues, must_ask=clues.holds_question and not _asks_in(text[:start], clues))
    end = len(text) if question is None else question
    for section in (wording.END_MARK, wording.HISTORY_LABEL):
        if match := section.search(text, start, end):
            end = match.start()
    for match in wording.RULES_LABEL.finditer(text, start, end):
        if any(map(is_instruction, text[match.end() : match.end() + 600].strip().split("\n")[:3])):
            end = match.start()
            break
    return _closing_fence(text, start, end) or _before_instructions(text, start, end)


def _asks_in(opening: str, clues: Clues) -> bool:
    """Whether the question stands before the context."""
    if any(question in opening for question in clues.questions) or wording.QUOTED_QUESTION.search(opening[-1000:]):
        return True
    if wording.ANSWER_LABEL.search(opening):  # Those were worked examples.
        return False
    return any(asks(line) or wording.QUESTION_LABEL.match(line) for line in opening.strip().split("\n")[-6:])


def _question_start(text: str, start: int, clues: Clues, *, must_ask: bool) -> int | None:
    """Where the question follows the context. A chunk may hold questions too, so the last one counts."""
    tags = [element for element in elements(text) if wording.QUESTION_TAG.fullmatch(element.name)]
    if tags and tags[-1].start >= start:
        return tags[-1].start
    label = next(reversed(list(wording.QUESTION_LABEL.finditer(text, start))), None)
    labelled = text[label.end() :].strip() if label else ""
    if not must_ask:
        question, _, rest = labelled.partition("\n")
        return label.start() if label and question in clues.questions and len(rest) < 200 else None
    known = max((text.rfind(question, start) for question in clues.questions), default=-1)
    if label and len(labelled) < 2000 and (known < 0 or len(text[label.end() : known].strip()) < 200):
        return label.start()
    if known < 0:
        return _unlabelled_question_start(text, start, clues)
    line_start = text.rfind("\n", 0, known) + 1
    return known if line_start <= start else _with_its_label(text, start, line_start)


def _unlabelled_question_start(text: str, start: int, clues: Clues) -> int | None:
    end = len(text[: _before_instructions(text, start, len(text), keep_questions=True)].rstrip())
    paragraph: int = list(_paragraphs(text, start, max(start, end)))[-1].start
    line = text.rfind("\n", start, end) + 1
    # With no question mark, only the wording before tells a question from the end of a text to summarise.
    is_due = asks(text[:end]) or clues.retrieved or _EXPECTS_QUESTION.search(text, 0, start)
    if is_due and text[start:paragraph].strip() and end - paragraph < 400:
        return paragraph
    return _with_its_label(text, start, line) if asks(text[:end]) and text[start:line].strip() else None


def _with_its_label(text: str, start: int, line_start: int) -> int:
    previous = text.rfind("\n", 0, line_start - 1) + 1
    return previous if previous > start and _ANY_LABEL_LINE.fullmatch(text, previous, line_start) else line_start


def _closing_fence(text: str, start: int, end: int) -> int | None:
    lines = [line for line in _LINE.finditer(text, start, end) if line[0].strip()]
    if not lines or not RULE.fullmatch(lines[0][0]):
        return None
    fence = "```" if "```" in lines[0][0] else lines[0][0].strip()
    others = [line for line in lines[1:] if line[0].strip() == fence]
    # A short rule may just as well stand before each chunk.
    return (
        others[-1].end()
        if others and (fence in ("```", '"""', "'''") or (len(fence) > 4 and len(others) == 1))
        else None
    )


def _before_instructions(text: str, start: int, end: int, *, keep_questions: bool = False) -> int:
    """The end, moved back over the instructions and the `Answer:` that close a template."""
    for _ in range(_MAX_TRAILING):
        end = start + len(text[start:end].rstrip())
        paragraph = list(_paragraphs(text, start, end))[-1]
        line_start = max(start, text.rfind("\n", start, end) + 1)
        line = text[line_start:end]
        if keep_questions and asks(line):
            break
        if (label := wording.ANSWER_LABEL.match(line)) and not line[label.end() :].strip():
            end = line_start
        elif paragraph.start > start and is_instruction(text[paragraph]):
            end = paragraph.start
        elif (
            line_start > start and len(line) < 300 and is_instruction(line) and not line.lstrip().startswith(("-", "*"))
        ):
            end = line_start
        else:
            break
    return end
