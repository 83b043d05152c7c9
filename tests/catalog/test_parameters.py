import pytest

from catalog.parameters import Parameter, fill
from core.errors import Invalid
from core.schemas import parse


@pytest.mark.parametrize(
    ("listed", "given", "value"),
    [
        ({"type": "integer", "min": 1}, " 3", 3),
        ({"type": "number"}, 2, 2.0),
        ({"type": "boolean"}, "False", False),
        ({"type": "timestamp"}, "2027-03-01T05:30:00Z", "2027-03-01T05:30:00+00:00"),
        ({"choices": ["eu", "us"]}, "us", "us"),
    ],
)
def test_a_value_is_given_to_the_job_in_its_listed_type(listed, given, value):
    filled = fill({"p": listed}, {"p": given})["p"]
    assert (filled, type(filled)) == (value, type(value))


@pytest.mark.parametrize(
    ("listed", "given", "refusal"),
    [
        ({"type": "integer"}, 1.5, "whole number"),
        ({"type": "integer"}, True, "whole number"),
        ({"type": "integer"}, 2**53, "whole number"),
        ({"type": "integer", "max": 9}, 10, "at most 9"),
        ({"type": "number"}, "nan", "a number"),
        ({"type": "timestamp"}, "2027-03-01T05:30:00", "with its zone"),
        ({"pattern": "[a-z]+"}, "eu; drop", "must match"),
        ({"choices": ["eu"]}, "us", "one of eu"),
        ({}, "two\nlines", "one line"),
    ],
)
def test_a_value_outside_its_listing_is_refused(listed, given, refusal):
    with pytest.raises(Invalid, match=refusal):
        fill({"p": listed}, {"p": given})


def test_a_listing_keeps_its_default_in_its_type_and_refuses_one_that_does_not_fit():
    assert Parameter(type="boolean", default="false").listing() == {
        "type": "boolean",
        "default": False,
    }
    with pytest.raises(Invalid, match="lists “12”, which must be at most 9"):
        parse(Parameter, {"type": "integer", "default": "12", "max": 9})
