from urllib.parse import parse_qs, urlsplit

from tests.alerts.spike import STEP_SIZE, emit_steps, watching
from tests.deployment import PATIENCE
from tests.services.process import wait_until
from tests.services.web import get

RUN = 'swe "32b" <b>\\d+ & co'


def test_a_spike_of_none_rewards_reaches_a_webhook_once_and_then_resolves(tmp_path, broker, prefix):
    with watching(tmp_path, broker.address, prefix, "1s") as watch:

        def notified(status):
            return wait_until(lambda: [post for post in watch.posts if post["status"] == status], PATIENCE, status)

        emit_steps(RUN, range(5))
        emit_steps("healthy", range(5))
        watch.wait_for_samples(10 * STEP_SIZE)
        assert [alert for alert in watch.prometheus.alerts() if alert["state"] == "firing"] == []

        emit_steps(RUN, [5], scored=False)
        notified("firing")
        watch.wait_for_samples(11 * STEP_SIZE)
        whole = f"Run {RUN}, split train: reward_missing since step 5, in {STEP_SIZE} of {STEP_SIZE} rollouts."
        [alert] = wait_until(
            lambda: [one for one in watch.alertmanager.alerts() if one["annotations"]["description"] == whole],
            PATIENCE,
            "the whole step's numbers",
        )
        page, runbook = (urlsplit(alert["annotations"][name]) for name in ("page_url", "runbook_url"))
        assert parse_qs(page.fragment) == {"run": [RUN], "split": ["train"]}
        assert f'id="{runbook.fragment}"' in get(watch.exporters[0].url + runbook.path).decode()

        emit_steps(RUN, range(6, 12))
        notified("resolved")

    labels = {"run": RUN, "split": "train", "check": "reward_missing", "severity": "critical", "job": "any-name"}
    assert [(one["status"], one["labels"]) for post in watch.posts for one in post["alerts"]] == [
        (status, {"alertname": "RolloutRewardMissing", **labels}) for status in ("firing", "resolved")
    ]
