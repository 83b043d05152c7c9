from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import secrets
from core.durations import format_duration, parse_duration
from core.errors import Invalid, suggest
from core.text import clean_text, number


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("5m", 300), ("1h30m", 5400), ("1.5H", 5400), (" 2 d ", 172800)],
)
def test_durations_are_read_as_people_write_them(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "30", "5 minutes", "-5m", "0s", "5m!", "99999d", "5ms"])
def test_anything_else_is_not_a_duration(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.integers(1, 3650 * 86400))
def test_a_written_duration_reads_back_the_same(seconds):
    assert parse_duration(format_duration(timedelta(seconds=seconds))).total_seconds() == seconds


def test_a_rough_duration_keeps_its_largest_parts():
    assert format_duration(timedelta(days=1, minutes=5), parts=2) == "1d"
    assert format_duration(timedelta(hours=2, minutes=5, seconds=9), parts=2) == "2h 5m"


@pytest.mark.parametrize(
    ("value", "written"), [(1200.0, "1,200"), (97.2, "97.2"), (0, "0"), (0.00002, "2e-05")]
)
def test_numbers_keep_their_meaning(value, written):
    assert number(value) == written


def test_near_names_ignore_case_and_find_parts():
    assert "“shop.orders”" in suggest("SHOP.ordrs", ["shop.orders", "revenue"])
    assert "“analytics.shop.orders”" in suggest("orders", ["analytics.shop.orders"])
    assert suggest("zzz", ["shop.orders"]) == ""


@pytest.mark.parametrize("text", ["a\x00b", "\ud800", "\x1b[2J", "safe\u202eevil"])
def test_text_that_cannot_be_stored_or_would_mislead_is_refused(text):
    with pytest.raises(Invalid, match="The note contains the control character U"):
        clean_text(text, "The note")


@pytest.mark.parametrize("content", ["", "\ufeff\r\n"])
def test_an_empty_secret_file_is_refused_as_an_empty_variable_is(tmp_path, content):
    (tmp_path / "secret").write_text(content)
    reference = f"${{file:{tmp_path}/secret}}"
    assert secrets.unreadable(reference) == [f"The secret file {tmp_path}/secret is empty."]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_secret_is_read_from_a_variable_or_a_file_saved_with_a_newline(
    monkeypatch, tmp_path, encoding
):
    monkeypatch.setenv("PART", "one")
    (tmp_path / "secret").write_text("two\r\n", encoding=encoding)
    assert secrets.resolve(f"${{PART}}-${{file:{tmp_path}/secret}}") == "one-two"
    with pytest.raises(secrets.MissingSecret, match="NOT_SET_ANYWHERE"):
        secrets.resolve("${NOT_SET_ANYWHERE}")
