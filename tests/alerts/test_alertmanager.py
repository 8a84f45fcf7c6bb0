import json
from contextlib import closing
from datetime import datetime, timezone
from http.client import HTTPConnection

from tests.alerts.notifications import EXAMPLE, notifying
from tests.services.install import program
from tests.services.process import wait_until
from tests.support import run_program


def alert(run, name="RolloutRewardMissing", severity="critical", **fields):
    return {"labels": {"alertname": name, "run": run, "severity": severity}, **fields}


def send(alertmanager, *alerts):
    with closing(HTTPConnection(alertmanager.address, timeout=30)) as connection:
        connection.request("POST", "/api/v2/alerts", json.dumps(alerts), {"Content-Type": "application/json"})
        assert connection.getresponse().status == 200


def states(post):
    return sorted((one["labels"]["alertname"], one["labels"]["severity"], one["status"]) for one in post["alerts"])


def test_amtool_accepts_the_example():
    result = run_program(program("amtool"), "check-config", EXAMPLE)
    assert result.returncode == 0, result.stdout + result.stderr


def test_alerts_are_grouped_by_run_and_turning_critical_is_not_announced_as_a_recovery(tmp_path):
    warning, truncation = alert("a", severity="warning"), alert("a", "RolloutTruncation", "warning")
    with notifying(tmp_path) as (alertmanager, posts):
        send(alertmanager, warning, truncation, alert("b"))
        wait_until(lambda: len(posts) == 2, 30, "a notification for each run")
        send(alertmanager, alert("a"), warning | {"endsAt": datetime.now(timezone.utc).isoformat()})
        wait_until(lambda: len(posts) == 3, 30, "the escalation")

    assert {post["groupLabels"]["run"]: states(post) for post in posts[:2]} == {
        "a": [("RolloutRewardMissing", "warning", "firing"), ("RolloutTruncation", "warning", "firing")],
        "b": [("RolloutRewardMissing", "critical", "firing")],
    }
    assert states(posts[2]) == [
        ("RolloutRewardMissing", "critical", "firing"),
        ("RolloutTruncation", "warning", "firing"),
    ]


def test_slack_shows_markup_in_a_name_as_text(tmp_path):
    annotations = {
        "summary": "Rewards are missing",
        "description": "Run <!channel> & co.",
        "page_url": "http://127.0.0.1:9847/#run=x&split=train",
        "runbook_url": "http://127.0.0.1:9847/runbook#rolloutrewardmissing",
    }
    with notifying(tmp_path, "slack") as (alertmanager, posts):
        send(alertmanager, alert("<!channel> & co", annotations=annotations))
        [message] = wait_until(lambda: posts, 30, "the message")[0]["attachments"]

    assert "<!channel>" not in json.dumps(posts)
    assert message["title"] == "&lt;!channel&gt; &amp; co: 1 firing"
    assert message["text"].splitlines() == [
        "[critical] Rewards are missing.",
        "Run &lt;!channel&gt; &amp; co.",
        "<http://127.0.0.1:9847/#run=x&amp;split=train|Examples> "
        "<http://127.0.0.1:9847/runbook#rolloutrewardmissing|Runbook>",
    ]
