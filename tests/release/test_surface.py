"""All that a release offered is still there. Later releases may only add to it."""

from pathlib import Path

from tests.release.surface import surface

RELEASED = {line for path in Path(__file__).parent.glob("*.txt") for line in path.read_text().splitlines()}


def test_nothing_public_has_gone():
    assert len(RELEASED) > 1500
    assert sorted(RELEASED - surface()) == []
