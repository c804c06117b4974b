import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dt_core.data.triggers import trigger_events


def events(line, hz=1000, is_biosemi=False):
    samples, codes, _ = trigger_events(np.asarray(line, float), hz, is_biosemi=is_biosemi)
    return list(zip(samples.tolist(), codes.tolist(), strict=True))


@given(
    codes=st.lists(st.integers(1, 255), min_size=1, max_size=12),
    offset=st.sampled_from([0, 256, 0xFF00]),
    rising=st.integers(0, 255),
    status=st.sampled_from([0, 1 << 20]),
)
def test_the_codes_that_were_sent_come_back(codes, offset, rising, status):
    line = np.zeros(40 * len(codes) + 20, int)
    for number, code in enumerate(codes):
        start = 10 + 40 * number
        line[start : start + 8] = code
        line[start] = code & rising or code  # some of its lines rise a sample late
    line += offset
    line[15:] += status
    assert events(line, is_biosemi=True) == [(10 + 40 * number, code) for number, code in enumerate(codes)]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([0, 9, 4, 0], [(5, 9), (10, 4)]),  # a step down
        ([0, 1, 65, 1, 0], [(5, 1), (10, 65)]),  # a button's line goes up and down during a stimulus
        ([3, 0, 3, 0], [(10, 3)]),  # the first began before the recording
        ([0, -32767, 0], [(5, 32769)]),
    ],
)
def test_lines_that_do_not_return_to_zero(levels, expected):
    assert events(np.repeat(levels, 5)) == expected


def test_pulses_of_one_sample_are_events():
    assert events([0, 0, 5, 0, 0, 7, 0, 0], hz=100) == [(2, 5), (5, 7)]
