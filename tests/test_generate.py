"""The generated files say what the source does."""

import re
import shutil

import msgspec
import pytest

from generate.files import BLOCKS, WHOLE, stale
from generate.text import descriptions
from rolloutwatch_core.config import Config, parse_config
from tests.support import ROOT

REFERENCE = (ROOT / "examples/rolloutwatch.toml").read_text(encoding="utf-8")


@pytest.fixture
def checkout(tmp_path):
    for name in *WHOLE, *BLOCKS:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    return tmp_path


def edit(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_no_generated_file_is_stale():
    assert [str(path.relative_to(ROOT)) for path in stale()] == [], "run `make generate`"


def test_an_edit_inside_a_block_is_undone_and_one_outside_it_is_kept(checkout):
    page = checkout / "docs/metrics.md"
    edit(page, "# Metrics of a step", "# Another title")
    wanted = page.read_text(encoding="utf-8")
    edit(page, "Finished rollouts.", "Something else.")
    assert stale(checkout)[page] == wanted


def test_a_block_that_has_lost_its_end_is_refused_and_swallows_no_prose(checkout):
    page = checkout / "docs/configuration.md"
    page.write_text(page.read_text(encoding="utf-8").replace("end generated", "", 1), encoding="utf-8")
    with pytest.raises(ValueError, match=r"docs/configuration\.md needs a line with `begin generated: rules`"):
        stale(checkout)


def test_a_setting_that_says_nothing_of_itself_is_refused():
    class Settings(msgspec.Struct):
        described: int = 1
        """It has words."""
        bare: int = 2

    with pytest.raises(ValueError, match=r"Settings\.bare needs"):
        descriptions(Settings)


def test_the_reference_configuration_is_the_defaults():
    assert parse_config(REFERENCE) == Config()


def test_what_the_reference_leaves_in_comments_is_valid_too():
    config = parse_config(re.sub(r"^# ([\w.]+ = (?!\.)|\[\[)", r"\1", REFERENCE, flags=re.MULTILINE))
    assert (config.checks.staleness.max_lag, config.checks.saturated.severity) == (4, "warning")
    assert [override.steps for override in config.overrides] == [None, (400, 450)]
