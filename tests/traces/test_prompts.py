"""Chunks and the question, out of the prompt alone."""

import json

import pytest

from harness.spans import Trace
from tests.traces.library import (
    ANSWER,
    CHUNKS,
    EARLIER_ANSWER,
    EARLIER_QUESTION,
    LOANS,
    PRINTERS,
    QUESTION,
    content,
    template,
)

Q = QUESTION
JOINED = "\n\n".join(CHUNKS)
HISTORY = [("user", EARLIER_QUESTION), ("assistant", EARLIER_ANSWER)]


def each(pattern, between="\n\n"):
    return between.join(pattern.format(n=number, text=text) for number, text in enumerate(CHUNKS, 1))


def in_system(text):
    return [("system", text), ("user", Q)]


MARKED = {
    "numbers": f"Context:\n{each('[{n}] {text}', chr(10))}\n\nQuestion: {Q}",
    "numbers on one line": in_system(f"Context: {each('[{n}] {text}', ' ')}"),
    "numbers with no label": f"{each('[{n}] {text}')}\n\n{Q}",
    "numbers with titles": in_system(
        f"Cite your sources.\n\n{each('[{n}] (p{n}.md){text}'.replace(')', ')' + chr(10)))}"
    ),
    "question first": f"{Q}\n\nSources:\n" + each("Source {n} (p{n}.md):\n{text}"),
    "headed documents": in_system(
        "You are a librarian.\n\n" + each("### Document {n}\n{text}") + "\n\nAnswer briefly."
    ),
    "source and content": in_system("Use this context:\n\n" + each("Source: p{n}.md\nContent: {text}")),
    "content and source": in_system("Use this context:\n\n" + each("Content: {text}\nSource: p{n}.md")),
    "file names": in_system(f"Knowledge base:\n{each('[p{n}.md] {text}')}\n\nAlways cite the file name."),
    "repeated label": "Use the articles below to answer."
    + each('\n\nArticle section:\n"""\n{text}\n"""', "")
    + f"\n\nQuestion: {Q}",
    "nested tags": "<documents>\n"
    + each(
        '<document index="{n}">\n<source>p{n}.md</source>\n<document_content>\n{text}\n</document_content>\n</document>'
    )
    + f"\n</documents>\n\nUsing only the documents above, answer the question.\n\n{Q}",
    "tags": f"<question>{Q}</question>\n" + each('<passage id="p{n}">{text}</passage>'),
    "tags of the app's own": in_system("Answer from these:\n" + each("<help_entry>{text}</help_entry>")),
    "JSON message": json.dumps({"question": Q, "documents": [{"text": text} for text in CHUNKS]}),
    "JSON list": in_system(
        f"Search results:\n{json.dumps([{'snippet': text} for text in CHUNKS], indent=2)}\nIf unsure, say so."
    ),
    "JSON lines": in_system("Documents:\n" + "\n".join(json.dumps({"text": text}) for text in CHUNKS)),
    "fenced JSON": f"Context:\n```json\n{json.dumps(CHUNKS)}\n```\nQuestion: {Q}",
    "Python list": f"Using this data: {CHUNKS}. Respond to this prompt: {Q}",
    "LangChain's repr": f"Question: {Q} \nContext: ["
    + ", ".join(f"Document(metadata={{}}, page_content={text!r})" for text in CHUNKS)
    + "] \nAnswer:",
    "number signs": f"{Q}\n\nRelevant pages:\n{each('#{n} {text}')}",
    "sources between rules": (
        f"QUESTION: {Q}\n=====\n" + each("Content: {text}\nSource: {n}-pl", "\n") + "\n=====\nFINAL ANSWER:"
    ),
    "titles": in_system("Use the articles to reply.\n\n" + each("Title: Page {n}\nURL: /p{n}\n{text}", "\n\n---\n\n")),
    "source lines after the question": f"Question: {Q}\n\n" + each("Source: p{n}.md\n{text}") + "\n\nAnswer:",
    "quotations": "Snippets:\n" + each('"{text}"', "\n") + f"\n\nMy question is: {Q}",
    "German": (
        f"Beantworte die Frage anhand der folgenden Auszüge.\n\n{each('Auszug {n}: {text}')}\n\nFrage: {Q}\nAntwort:"
    ),
    "a language that no rule knows": f"Vastaa lyhyesti.\n\n{each('[{n}] {text}')}\n\nKysymys: {Q}",
}
UNMARKED = {
    "labels": template(),
    "inline label": (
        f"You are an assistant. Use the following context to answer.\nQuestion: {Q} \nContext: {JOINED} \nAnswer:"
    ),
    "no label": (
        f"Use the following pieces of context to answer the question at the end.\n\n{JOINED}\n\n"
        f"Question: {Q}\nHelpful Answer:"
    ),
    "rule before": in_system(
        "Use the following pieces of context to answer the user's question.\nIf you don't know, say so.\n"
        f"----------------\n{JOINED}"
    ),
    "rules around": (
        f"Context information is below.\n-----\n{JOINED}\n-----\nGiven the context, answer the query.\n"
        f"Query: {Q}\nAnswer: "
    ),
    "dividers": in_system("Reply using the passages below.\n\n" + "\n\n---\n\n".join(CHUNKS)),
    "Markdown": f"# Instructions\nAnswer briefly.\n\n## Context\n{JOINED}\n\n## Question\n{Q}\n\n## Answer",
    "bold labels": f"**Context:**\n{JOINED}\n\n**Question:** {Q}\n\nKeep your answer under 50 words.",
    "one tag": [
        ("system", "Answer from the <context></context> block."),
        ("user", f"<context>\n{JOINED}\n</context>\n\n{Q}"),
    ],
    "quotes": f'Answer from the text.\n\nContext: """\n{JOINED}\n"""\n\nQuestion: {Q}',
    "rules first": in_system(
        f"You are a librarian.\n\nRules for using the context:\n- Cite sources.\n- Be brief.\n\nContext:\n{JOINED}"
    ),
    "rules last": in_system(f"Context:\n{JOINED}\n\nRules:\n- Answer only from the context.\n- No jokes."),
    "end mark": in_system(f"START CONTEXT BLOCK\n{JOINED}\nEND OF CONTEXT BLOCK\nThe assistant takes it into account."),
    "history as text": (
        f"Context:\n{JOINED}\n\nChat history:\nUser: {EARLIER_QUESTION}\nAssistant: {EARLIER_ANSWER}\n\n"
        f"User: {Q}\nAssistant:"
    ),
    "worked example": (
        "Context: Bikes may be left by the door at any time of day.\nQuestion: Bikes?\nAnswer: Yes.\n\n"
        f"Context: {JOINED}\nQuestion: {Q}\nAnswer:"
    ),
    "earlier context": [("user", template([PRINTERS], EARLIER_QUESTION)), HISTORY[1], ("user", template())],
    "two messages": [("user", f"Here is some background:\n\n{JOINED}"), ("user", Q)],
    "a turn of its own": [("user", f"Context:\n{JOINED}"), ("assistant", "Understood."), ("user", Q)],
    "system message last": [*HISTORY, ("user", Q), ("system", f"Relevant excerpts:\n{JOINED}")],
    "all in the system message": [("system", template())],
    "quoted question": f'Answer the question "{Q}" using these notes:\n{JOINED}',
    "question in a sentence": f"Context:\n{JOINED}\n\nBased on the context above, answer this question: {Q}",
    "labelled question apart": [("system", f"Context:\n{JOINED}"), ("user", f"Question: {Q}")],
    "context first": f"{JOINED}\n\nGiven the text above, answer: {Q}",
    "an app's own label": f"Here is what we know:\n{JOINED}\n\nThe customer asks: {Q}",
    "begin and end": in_system(f"You are a librarian.\n\n=== BEGIN ===\n{JOINED}\n=== END ==="),
    "a preamble": in_system(
        "The following is a chat between a user and an assistant, who is talkative and gives a lot of detail.\n"
        f"It says when it does not know.\n\nHere are the relevant documents:\n\n{JOINED}\n\n"
        "Instruction: Based on the above documents, answer the question."
    ),
    "chat tokens": f"[INST] Use the context.\n\nContext:\n{JOINED}\n\nQuestion: {Q} [/INST]",
    "Japanese": f"以下の資料に基づいて質問に答えてください。\n\n# 資料\n{JOINED}\n\n# 質問\n{Q}",
    "French": f"Réponds à partir du contexte.\n\nContexte :\n{JOINED}\n\nQuestion : {Q}\nRéponse :",
    "Spanish": f"Pregunta: {Q}\n\nContexto:\n{JOINED}\n\nResponde solo con el contexto.",
    "Windows line ends": template()
    .replace("reply.\n\nContext:\n", "reply.\r\n\r\nContext:\r\n")
    .replace(f"\n\nQuestion: {Q}\n", f"\r\n\r\nQuestion: {Q}\r\n"),
}
NOT_RAG = {
    "chat": "Could you write a birthday note for my aunt?",
    "rules": in_system("You write cards.\n\nRules:\n1. Keep to two lines, whatever is asked.\n2. Never mention age."),
    "speaks of context": in_system(
        "You translate. Use the context of the conversation.\n\nKeep names as they are, in any language."
    ),
    "speaks of sources": in_system(
        "You are a tutor. Follow these rules about sources:\n- Cite a source for each claim that you make.\n- Be brief."
    ),
    "policies": in_system(
        "You are a bank bot. Follow these policies:\n- No investment advice.\n- Escalate fraud at once."
    ),
    "products": in_system("You write ads.\n\nOur products:\nTents, stoves and sleeping bags for all four seasons."),
    "a long question": [("system", "Keep the context of the chat in mind."), ("user", f"{LOANS}\n\nQuestion: {Q}")],
    "an agent that did not search": in_system(
        "Answer using the documents that your search tool finds.\n\nThe library is a public one, run by the town."
        "\n\nMany readers are children.\n\nComplaints go to the front desk."
    ),
    "a question of several paragraphs": [("system", "Answer from the context."), ("user", f"{JOINED}\n\n{Q}")],
    "summary": f"Summarize the following document:\n\n{LOANS}\n\n{PRINTERS}",
    "output format": in_system(
        'Reply in this format:\n[{"name": "the name of the thing to buy"}, {"name": "the name of another thing"}]'
    ),
    "code": "Why does this fail?\n\n```html\n<content>Hello there, this is my first web page ever</content>\n```",
    "steps": (
        "Put these in order:\n1. Boil the water in a large pot with salt.\n2. Add the pasta and stir it now and then."
    ),
}


def read(prompt, reply=ANSWER):
    trace = Trace()
    trace.llm(prompt, reply)
    return trace.extract()


@pytest.mark.parametrize("name", MARKED)
def test_marked_chunks_come_out_exactly(name):
    extraction = read(MARKED[name])
    assert content(extraction) == [(Q, CHUNKS, ANSWER)]
    assert not extraction.interactions[0].boundaries_guessed


@pytest.mark.parametrize("name", UNMARKED)
def test_unmarked_chunks_come_out_whole_and_without_the_template(name):
    extraction = read(UNMARKED[name])
    ((query, chunks, _),) = content(extraction)
    assert (query, "\n\n".join(chunks)) == (Q, JOINED)
    assert extraction.interactions[0].boundaries_guessed


@pytest.mark.parametrize("name", [*MARKED, *UNMARKED])
def test_a_retriever_gives_the_boundaries_and_the_prompt_the_question(name):
    trace = Trace()
    root = trace.span("POST /ask", {})
    trace.retriever("late fee", [PRINTERS * 2, *reversed(CHUNKS)], root)
    trace.llm((MARKED | UNMARKED)[name], ANSWER, root)
    assert content(trace.extract()) == [(Q, CHUNKS, ANSWER)]


@pytest.mark.parametrize("name", NOT_RAG)
def test_a_prompt_without_context_is_not_rag(name):
    assert read(NOT_RAG[name]).skip.reason == "not_rag"


@pytest.mark.parametrize(
    "question",
    ["late fee", "I lost a book.\nWhat now?", "Fees?\n\nAnd can I pay by card?", 'What does "overdue" mean?'],
)
def test_a_question_is_kept_as_it_was_typed(question):
    assert read(template(question=question)).interactions[0].query == question


def test_an_empty_context_is_a_search_that_found_nothing():
    assert content(read(template([]), "I don't know.")) == [(Q, [], "I don't know.")]


@pytest.mark.parametrize("between", ["\n", "\n\n", "\n---\n"])
def test_the_number_of_hits_confirms_the_boundaries_where_nothing_announces_them(between):
    trace = Trace()
    root = trace.span("ask", {})
    trace.span(
        "retrieval",
        {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": [{"id": "a"}, {"id": "b"}]},
        root,
    )
    trace.llm(in_system(f"You are a librarian.\n\n{LOANS}{between}{PRINTERS}"), ANSWER, root)
    (interaction,) = trace.extract().interactions
    assert [(chunk.id, chunk.text) for chunk in interaction.chunks] == [("a", LOANS), ("b", PRINTERS)]
    assert not interaction.boundaries_guessed


def test_a_label_in_words_of_its_own_does_not_cost_the_first_chunk():
    trace = Trace()
    root = trace.span("ask", {})
    trace.span("retrieval", {"gen_ai.operation.name": "retrieval"}, root)
    trace.llm(in_system(f"Ohjeet:\n{LOANS}\n\n{PRINTERS}"), ANSWER, root)
    assert content(trace.extract()) == [(Q, [LOANS, PRINTERS], ANSWER)]
