from datetime import timedelta

import pytest

from nextbar.core.settings import parse_duration


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("5m", 5), ("30Min", 30), ("1D", 1440), ("3mo", 90 * 1440), ("1y", 365 * 1440)],
)
def test_each_unit(text, minutes):
    assert parse_duration(text) == timedelta(minutes=minutes)


@pytest.mark.parametrize(("text", "remedy"), [("1M", "1mo or 1min"), ("999999y", "100 years")])
def test_an_ambiguous_or_endless_duration_is_refused(text, remedy):
    with pytest.raises(ValueError, match=remedy):
        parse_duration(text)
