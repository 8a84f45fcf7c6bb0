"""10,000 steps and 1,000 short runs, with the retention times shrunk so that they come into play."""

import time

import pytest

from tests.core.folding import records_of
from tests.deployment import Deployment
from tests.pipeline.producing import admin_of, produce, set_topic, simulated
from tests.services.usage import resident_megabytes

ROUNDS = 10
SHORT_MEMORY = "[fold]\nclose_grace_seconds = 0\nclose_idle_seconds = 3\nhistory_seconds = 10\n"
SMALL_SEGMENTS = {"segment.ms": "1000", "file.delete.delay.ms": "0"}


def topic_bytes(deployment, name):
    with admin_of(deployment) as admin:
        [broker] = admin.describe_log_dirs()
    topics = [topic for folder in broker["log_dirs"] for topic in folder["topics"]]
    return sum(
        p["partition_size"] for t in topics if t["name"] == f"{deployment.prefix}.{name}" for p in t["partitions"]
    )


@pytest.mark.long
@pytest.mark.timeout(600)
def test_memory_stays_flat_and_the_topics_bounded(tmp_path, broker, prefix):
    with Deployment(tmp_path, broker.address, prefix, SHORT_MEMORY) as deployment:
        worker = deployment.worker(partitions=1, session_timeout=10).ready()
        set_topic(
            deployment, "state", SMALL_SEGMENTS | {"min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "5000"}
        )
        set_topic(deployment, "steps", SMALL_SEGMENTS)
        exporter, history = deployment.exporter().ready(), []
        for number in range(ROUNDS):
            began = time.monotonic()
            records = records_of(
                simulated("long", range(1000 * number, 1000 * (number + 1)), size=8), producer=f"p{number}"
            )
            for short in range(100 * number, 100 * (number + 1)):
                records += records_of(
                    [*simulated(f"short-{short}", range(3), size=8), {"event": "finish"}], f"short-{short}"
                )
            produce(deployment, records)
            exporter.wait_for(1000 * (number + 1) - 1, "latest_step", run="long")
            time.sleep(max(began + 5 - time.monotonic(), 0))
            sizes = [topic_bytes(deployment, name) for name in ("state", "steps")]
            history.append([resident_megabytes(worker.pid), resident_megabytes(exporter.pid), *sizes])

        print("worker MB, exporter MB, state bytes, steps bytes", *history, sep="\n")
        settled = [max(column) for column in zip(*history[2:6], strict=True)]
        final = [min(column) for column in zip(*history[-2:], strict=True)]
        assert final[0] < settled[0] + 10
        assert final[1] < settled[1] + 10
        assert final[2] < 1.5 * settled[2]
        assert final[3] < ROUNDS / 3 * settled[3]  # Retention deletes a whole round at a time.
        assert len(exporter.json("/api/runs")["runs"]) < 500
        assert len(exporter.run("long")["steps"]) < 5000
