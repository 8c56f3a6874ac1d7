from hypothesis import given
from hypothesis import strategies as st

from groundwatch.records import ClaimVerdict
from groundwatch_service.pages.marking import Claim, answer_pieces

places = st.none() | st.tuples(st.integers(-3, 30), st.integers(-3, 30))


@given(st.text(max_size=25), st.lists(places, max_size=5))
def test_pieces_give_back_the_text_and_each_claim_its_place(text, where):
    verdicts = [ClaimVerdict(text="", supported=True, reason="", place=place) for place in where]
    claims = [Claim(f"claim-{n}", n, verdict) for n, verdict in enumerate(verdicts)]
    pieces = answer_pieces(text, claims)
    assert "".join(piece.text for piece in pieces) == text
    for claim in claims:
        start, end = (max(0, edge) for edge in claim.verdict.place or (0, 0))
        assert "".join(piece.text for piece in pieces if claim in piece.within) == text[start:end]
        assert sum(claim in piece.ending for piece in pieces) == bool(text[start:end])
