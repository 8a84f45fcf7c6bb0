import re

import yaml

from rolloutwatch_core.checks.catalogue import CATALOGUE
from tests.alerts.rule_file import ALERTS, CATALOGUED, ENTRIES, RULES, metrics_named
from tests.services.install import program
from tests.support import ROOT, run_program

CASES = RULES.with_name("rules_test.yaml")


def checks_of(rule):
    return re.findall(r'check="(\w+)"', rule["expr"])


def test_the_chart_and_the_deploy_folder_share_one_rule_file():
    assert RULES.resolve() == (ROOT / "helm/rolloutwatch/files/rules.yaml").resolve()


def test_promtool_passes_the_rules_and_their_cases():
    for arguments in ("check", "rules", "--lint-fatal", RULES), ("test", "rules", CASES):
        result = run_program(program("promtool"), *arguments)
        assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_has_a_firing_and_a_quiet_case():
    cases = [case for test in yaml.safe_load(CASES.read_text())["tests"] for case in test.get("alert_rule_test", [])]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == ALERTS.keys()
    assert {case["alertname"] for case in cases if not case["exp_alerts"]} == ALERTS.keys()


def test_every_check_but_the_pure_notices_has_one_alert_which_does_not_wait():
    alerted = sorted(check for rule in ALERTS.values() for check in checks_of(rule))
    assert alerted == sorted(name for name, check in CATALOGUE.items() if check.words.alert or check.can_be_critical)
    assert not [name for name, rule in ALERTS.items() if checks_of(rule) and "for" in rule]
    assert checks_of(ALERTS["RolloutRewardMissing"]) == ["reward_missing"]


def test_every_alert_says_what_it_is_and_where_to_look():
    for name, rule in ALERTS.items():
        assert rule["labels"]["severity"]
        assert rule["annotations"].keys() - {"page_url"} == {"summary", "description", "runbook_url"}
        assert rule["annotations"]["runbook_url"] == f"http://127.0.0.1:9847/runbook#{name.lower()}"
        assert ("page_url" in rule["annotations"]) == bool(re.search(r"\brun\b", rule["expr"]))


def test_rules_name_only_metrics_that_are_exported_or_recorded():
    recorded = {rule["record"] for rule in ENTRIES if "record" in rule}
    assert metrics_named(RULES.read_text()) - CATALOGUED == recorded
