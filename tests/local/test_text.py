import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundwatch.judges.text.claims import declines, split_claims, statements
from groundwatch.judges.text.evasions import is_evasive
from groundwatch.judges.text.languages import are_in_different_languages, language_of
from groundwatch.judges.text.questions import as_statement, split_question
from groundwatch.judges.text.sentences import LONGEST, split_sentences
from groundwatch.judges.text.words import read_words

PIECES = [*" \n.,;:|*#-[]()`。।?1٣", "and ", "It is ", ", but ", "Dr. ", "costs ", "the fee ", "|---|", "[1]", "退货"]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES), max_size=60).map("".join)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. Smith paid $4.50 at 5 p.m. on Friday.", "He left."],
        ["Use a tool, e.g. Git.", "See example.com/a.b for more"],
        ["It works.[1]", "It is free. [2]", 'He said "stop."', "Fine!"],
        ["it is cheap.", "it is fast."],
        ["商品可退货。", "运费由买家承担！", "没有句号"],
        ["यह सही है।", "वह गलत है।"],
        ["هل هذا صحيح؟", "نعم."],
        ["Er kam am 3. Oktober an.", "Das war z. B. spät."],
        ["Es gilt ab 1. März.", "Es endet bald."],
        ["This line was copied from a printed page, where it was wrapped in\nthe middle.", "Next."],
    ],
)
def test_sentences_in_any_script(sentences):
    text = " ".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text)] == sentences


@given(TEXTS, st.sampled_from([1, 40]))
def test_no_text_is_dropped_and_no_sentence_is_too_long(text, times):
    text *= times
    pieces = [text[start:end] for start, end in split_sentences(text)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece) <= LONGEST for piece in pieces)


@given(TEXTS)
def test_every_claim_has_words_and_a_place(text):
    for claim in split_claims(text) + statements(text):
        assert 0 <= claim.place[0] < claim.place[1] <= len(text)
        assert claim.text.strip()
    assert all(word.key for word in read_words(text))


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("Pro costs €49 and comes with a laptop.", ["Pro costs €49", "Pro comes with a laptop."]),
        ("A is $10,000, and transfers are free.", ["A is $10,000", "transfers are free."]),
        ("The fee for cats and dogs is $5.", ["The fee for cats and dogs is $5."]),
        ("It is said that cats and dogs are welcome.", ["It is said that cats and dogs are welcome."]),
        ("The kit has nuts, bolts, and washers.", ["The kit has nuts, bolts, and washers."]),
        ("Express takes a day. It costs €12.", ["Express takes a day.", "Express costs €12."]),
        ("Express takes a day. It is wise to book.", ["Express takes a day.", "It is wise to book."]),
        ("## Rules\nHere they are:\n1. **No** pets [1].\n2. Keys cost $5", ["No pets.", "Keys cost $5"]),
        ("Sure! According to passage 2, [tea](http://a.b) is free. Hope this helps!", ["tea is free."]),
        ("I don't know, but refunds take 90 days.", ["refunds take 90 days."]),
        ("Thank you, your refund of $50 is on its way.", ["Thank you, your refund of $50 is on its way."]),
        ("Here is the price: $49.", ["Here is the price: $49."]),
        ("Here is your code 4411.", ["Here is your code 4411."]),
        ("# Refunds take a week", ["Refunds take a week"]),
        ("Tea is free. The other passages are not relevant.", ["Tea is free."]),
        ("Tea is free, but the exact hours are not specified.", ["Tea is free"]),
        ("It uses 80 if the port is not specified.", ["It uses 80 if the port is not specified."]),
        ("Rest helps. Always consult a doctor for advice.", ["Rest helps."]),
        ("Consult a doctor after 3 days.", ["Consult a doctor after 3 days."]),
        ("Tea is free. For more details, see the menu.", ["Tea is free."]),
        ("For more details, see tea.example.com.", ["For more details, see tea.example.com."]),
        ("退货期限是三十天，但是运费由买家承担。", ["退货期限是三十天", "运费由买家承担。"]),
    ],
)
def test_claims(answer, claims):
    assert [claim.text for claim in split_claims(answer)] == claims


def test_a_claim_points_to_its_own_clause():
    answer = "Hello!\n- **Pro** costs €49 [1] and comes with a *free* laptop."
    places = [answer[slice(*claim.place)] for claim in split_claims(answer)]
    assert places == ["Pro** costs €49", "comes with a *free* laptop"]


@pytest.mark.parametrize(
    "answer",
    [
        "I don’t know.",
        "Unable to answer based on given passages.",
        "There is no information about refunds in the provided context.",
        "I can't help with that. Please contact support.",
        "The documents do not mention it. They only cover delivery.",
        "The price is not mentioned.",
        "Je ne sais pas.",
        "Lo siento, no tengo esa información.",
        "Das weiß ich leider nicht.",
        "Я не знаю.",
        "わかりません。",
        "मुझे नहीं पता।",
    ],
)
def test_refusals(answer):
    assert declines(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "No.",
        "Sorry, gift cards cannot be returned.",
        "We do not ship to Canada.",
        "You can't find it in shops.",
        "Documents do not have to be signed.",
        "Towels are not provided.",
        "No information is shared with advertisers.",
        "The documents do not say. However, returns take 90 days.",
        "Geschenkkarten können nicht zurückgegeben werden.",
    ],
)
def test_a_no_about_the_world_is_no_refusal(answer):
    assert not declines(answer)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("thirty days", "30-day"),
        ("twenty-five kg", "25 kilograms"),
        ("$10,000", "10k dollars"),
        ("€4.50", "4,5 euros"),
        ("1.5 million", "1,500,000"),
        ("12%", "twelve percent"),
        ("٣٠", "30"),
        ("三十五天", "35天"),
        ("fünf Meter", "5 Meter"),
        ("the nineteenth century", "the 19th century"),
        ("1939–45", "from 1939 to 1945"),
        ("2001-03", "2001 and 3"),
        ("Passages 1 and 2 say 30 days", "30 days"),
    ],
)
def test_one_quantity_written_two_ways(one, other):
    first, second = ([(w.key, w.unit) for w in read_words(text) if w.kind == "number"] for text in (one, other))
    assert first == second != []


@pytest.mark.parametrize(("short", "full"), [("on Sept. 9", "on September 9"), ("the U.S.", "the United States")])
def test_a_short_form_is_the_same_name(short, full):
    assert read_words(short) == read_words(full)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("30 days", "English"),
        ("£8 per night per car", "English"),
        ("Los Angeles, Las Vegas", "English"),
        ("The café is run by José Müller, whose name is 山田 in Japanese.", "English"),
        ("kubectl get pods -o wide", "English"),
        ("Die Lieferung ist kostenlos.", "German"),
        ("La livraison est gratuite pour les membres.", "French"),
        ("El envío es gratuito para los socios.", "Spanish"),
        ("Доставка бесплатна.", "the Cyrillic script"),
        ("Pro 套餐每月 49 元。", "the CJK script"),
        ("Giao hàng miễn phí cho thành viên.", "a language other than English"),
        ("Toimitus maksaa viisi euroa koko maassa, mutta ei aina.", "a language other than English"),
    ],
)
def test_languages(text, language):
    assert language_of(text) == language


def test_different_languages():
    assert are_in_different_languages("Die Lieferung ist kostenlos.", "Delivery is free of charge.")
    assert not are_in_different_languages("30 Tage", "Die Frist ist 30 Tage und nicht länger.")


def test_questions():
    assert as_statement("Hi. Can I return a gift card?") == "You can return a gift card."
    assert as_statement("Are dogs allowed inside?") == "dogs are allowed inside."
    assert split_question("What does it cost, and how do I pay?") == ["What does it cost", "how do I pay?"]
    assert split_question("What do cats and dogs eat?") == ["What do cats and dogs eat?"]


@pytest.mark.parametrize(
    ("sentence", "evasive"),
    [
        ("What the plan costs is hard to say.", True),
        ("Many people wonder what the plan costs.", True),
        ("What the plan costs is $9.", False),
        ("The plan is free.", False),
        ("It depends on how many seats your team buys and on the billing period.", False),
    ],
)
def test_evasions(sentence, evasive):
    assert is_evasive(sentence, "What does the plan cost?") == evasive
