"""The made-up help pages that these tests ask about."""

QUESTION = "How much does a late book cost?"
ANSWER = "A late book costs 20 cents a day, up to €6. Children don't pay."
EARLIER_QUESTION = "How many books can I borrow?"
EARLIER_ANSWER = "You may borrow 12 books at once."

FEES = (
    "## Late fees\nA late book costs 20 cents a day, up to €6.\n\nChildren under 14 pay no late fees. "
    "Question: what if the library was closed? Answer: those days aren't counted."
)
LOANS = "Members may borrow 12 books at once. A loan lasts 21 days and can be renewed twice, unless it is reserved."
ROOMS = (
    'Use the "Rooms" page to book a study room. Rooms hold six people & can be kept for 3 hours.\n'
    "- No food\n- Keys at the desk"
)
PRINTERS = "The makerspace has two 3D printers. Printing costs 5 cents a gram, and a safety course is needed first."
CHUNKS = [FEES, LOANS, ROOMS]


def template(chunks=CHUNKS, question=QUESTION):
    return "Use only this context to reply.\n\nContext:\n" + "\n\n".join(chunks) + f"\n\nQuestion: {question}\nAnswer:"


def content(extraction):
    return [(one.query, [chunk.text for chunk in one.chunks], one.answer) for one in extraction.interactions]
