from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextbar.core.errors import NextbarError
from nextbar.core.settings import parse_section
from nextbar.search.space import Choice, FloatRange, IntRange, LogRange, Space


class Example(Space):
    width: IntRange = IntRange(low=8, high=11)
    dropout: FloatRange = FloatRange(low=0.0, high=0.5)
    rate: LogRange = LogRange(low=1e-5, high=1e-1)
    kind: Choice = Choice(options=("se", "ca"))


def test_the_corners_and_the_centre():
    space = Example()
    lower, upper = space.bounds
    assert space.decode(lower) == {"width": 8, "dropout": 0.0, "rate": 1e-5, "kind": "se"}
    assert space.decode(upper) == {"width": 11, "dropout": 0.5, "rate": 0.1, "kind": "ca"}
    assert space.decode(upper / 2) == {"width": 10, "dropout": 0.25, "rate": 1e-3, "kind": "ca"}


def test_whole_numbers_get_equal_shares():
    widths = Counter(Example().width.decode(share) for share in (np.arange(100) + 0.5) / 100)
    assert widths == {8: 25, 9: 25, 10: 25, 11: 25}


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_a_decoded_point_encodes_back_to_itself(position):
    values = Example().decode(np.array(position))
    assert Example().decode(Example().encode(values)) == values
    assert [type(value) for value in values.values()] == [int, float, float, str]


def test_values_outside_the_space_move_into_it():
    position = Example().encode({"width": 99, "dropout": -1, "rate": 0, "kind": "x", "other": 1})
    assert Example().decode(position) == {"width": 11, "dropout": 0.0, "rate": 1e-5, "kind": "se"}


@pytest.mark.filterwarnings("error")
def test_it_reads_and_writes_the_form_of_params_yaml():
    typed = {"width": 16, "dropout": [0, 1], "rate": 0.0012345, "kind": [2, 4]}
    space = parse_section(Example, typed, "space")
    assert space.decode([0.3] * 4) == {"width": 16, "dropout": 0.3, "rate": 0.0012345, "kind": 2}
    dumped = space.model_dump(mode="json")
    assert dumped == typed | {"width": [16, 16], "rate": [0.0012345] * 2}
    assert Example.model_validate(dumped) == space


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"width": [9, 8]}, r"space.width is \[9, 8\]: write the lower end"),
        ({"width": [1, 2, 3]}, r"space.width is \[1, 2, 3\]: write a range as"),
        ({"width": [1.5, 2]}, "space.width.low is 1.5: it should be a valid integer"),
        ({"rate": [0, 1]}, "space.rate.low is 0: it should be greater than 0"),
        ({"kind": []}, "space.kind.options is"),
        ({"widht": [1, 2]}, "Did you mean 'width'"),
    ],
)
def test_a_mistake_names_its_key(typed, message):
    with pytest.raises(NextbarError, match=message):
        parse_section(Example, typed, "space")
