import pytest

from rolloutwatch_core.checks import CATALOGUE
from rolloutwatch_core.checks.settings import ChecksConfig, ConfigError
from rolloutwatch_core.config import parse_config
from tests.checks.runs import CRASH, Run, report, step, steps


def test_every_check_has_settings():
    assert ChecksConfig.__struct_fields__ == tuple(CATALOGUE)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("checks.truncation.shaer = 0.5", "shaer"),
        ("checks.truncation.share = 50", "share"),
        ("[[overrides]]\nchecks.truncation.shaer = 0.5", "shaer"),
        ("[[overrides]]\nchecks.truncatoin.share = 0.5", "truncatoin"),
        ('[[overrides]]\nsource = "a"\nchecks.stalled.mute = true', "stalled"),
    ],
)
def test_a_wrong_key_is_an_error_that_names_it(text, named):
    with pytest.raises(ConfigError, match=named):
        parse_config(text)


def test_an_override_applies_to_the_runs_that_match():
    config = '[[overrides]]\nrun = "flaky-*"\nchecks.rollout_errors.warning = 0.3'
    samples = step(0, share=0.2, bad=CRASH)
    assert Run(samples, config, "flaky-7").diagnosis().findings == []
    assert len(Run(samples, config, "steady-7").diagnosis().findings) == 1


def test_a_severity_can_be_raised_or_made_a_notice():
    samples = step(0, share=0.2, bad=CRASH)
    [raised], [lowered] = (report(samples, f'checks.rollout_errors.severity = "{to}"') for to in ("critical", "info"))
    assert (raised.severity, raised.alerts, lowered.severity, lowered.alerts) == ("critical", True, "info", False)


def test_a_range_of_steps_can_be_muted_and_the_diagnosis_says_so():
    config = "[[overrides]]\nsteps = [0, 4]\nchecks.rollout_errors.mute = true"
    early = Run(steps(range(3), 32, share=0.5, bad=CRASH) + steps(range(3, 10), 32), config).diagnosis()
    assert (early.findings, early.muted) == ([], ["rollout_errors in steps 0–4"])
    [outlasting] = report(steps(range(7), 32, share=0.5, bad=CRASH), config)
    assert outlasting.raised_at_step == 5
