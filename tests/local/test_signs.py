import pytest

from groundwatch.judges.local.context import Context
from groundwatch.judges.local.signs import read_signs


@pytest.mark.parametrize(
    ("chunk", "claim", "names"),
    [
        ("The park has many animals.", "The park in Bremen has many animals.", ["Bremen"]),
        ("Der Park hat viele Tiere.", "Die Anzahl der Tiere ist hoch.", []),
    ],
)
def test_a_capital_marks_a_name_except_in_german(chunk, claim, names):
    context = Context([chunk])
    assert read_signs(claim, [], context, context.passages).absent_names == names
