"""Our rules in a real Prometheus, before an Alertmanager that inhibits as kube-prometheus-stack's default does."""

import pytest
import yaml

from tests.alerts.notifications import EXAMPLE
from tests.alerts.rule_file import RULES
from tests.feedback.support import PATIENCE, Endpoint
from tests.services.process import wait_until
from tests.services.prometheus import Alertmanager, Prometheus

BY_NAME = {
    "source_matchers": ["severity = critical"],
    "target_matchers": ["severity =~ warning|info"],
    "equal": ["namespace", "alertname"],
}
SCRAPE = b"""rolloutwatch_ready 1
rolloutwatch_feed_up 1
rolloutwatch_incident{run="a",check="reward_missing",severity="critical",incident="i"} 1
rolloutwatch_incident{run="b",check="reward_missing",severity="warning",incident="j"} 1
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "name"),
    [([BY_NAME], "RolloutWarning"), (yaml.safe_load(EXAMPLE.read_text())["inhibit_rules"], "RolloutRewardMissing")],
)
def test_one_runs_critical_alert_leaves_exactly_one_alert_for_another_runs_warning(rules, name, tmp_path):
    config = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}], "inhibit_rules": rules}
    (tmp_path / "alertmanager.yml").write_text(yaml.safe_dump(config))
    with (
        Endpoint(lambda _: (200, {"Content-Type": "text/plain"}, SCRAPE)) as exporter,
        Alertmanager(tmp_path, tmp_path / "alertmanager.yml") as alertmanager,
        Prometheus(tmp_path, [exporter.url.removeprefix("http://")], [RULES], alertmanager.address),
    ):
        wait_until(lambda: len(alertmanager.alerts()) == 3, PATIENCE, "the alerts")
        heard = [alert["labels"] for alert in alertmanager.alerts() if not alert["status"]["inhibitedBy"]]
    assert sorted((labels["run"], labels["alertname"], labels["severity"]) for labels in heard) == [
        ("a", "RolloutRewardMissing", "critical"),
        ("b", name, "warning"),
    ]
