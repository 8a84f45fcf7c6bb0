from hypothesis import given
from hypothesis import strategies as st

from rolloutwatch_cli.terminal.sparkline import BLOCKS, of_levels, of_shares


@given(st.integers(3, 3000), st.data())
def test_a_single_spike_or_dip_always_shows(length, data):
    at = data.draw(st.integers(0, length - 1))

    def series(usual, odd):
        return [odd if step == at else usual for step in range(length)]

    assert of_shares(series(0, 0.5), 30, BLOCKS).count("█") == 1
    assert of_levels(series(-3, 9), 30, BLOCKS).count("█") == 1
    assert of_levels(series(-3, -9), 30, BLOCKS).count("▁") == 1


def test_a_dip_shows_in_a_rising_series():
    rising = [step / 1000 for step in range(1000)]
    rising[950] = 0.55
    assert of_levels(rising, 10, BLOCKS)[-2:] in ("▇▅", "█▅")


def test_a_small_share_is_neither_zero_nor_an_outage():
    assert of_shares([0, 0.001, 1], 30, BLOCKS) == "▁▂█"
    assert of_shares([0, 0.01], 30, BLOCKS) == "▁▂"


def test_steps_without_a_value_are_gaps():
    assert of_levels([0, None, 1], 30, BLOCKS) == of_shares([0, None, 1], 30, BLOCKS) == "▁ █"
