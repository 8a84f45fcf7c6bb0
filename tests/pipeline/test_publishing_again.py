"""`publish` knows a dump again, wherever it now lies."""

import shutil
import time
from contextlib import closing

import pytest

from rolloutwatch.readers.already_sent import AlreadySent
from rolloutwatch.readers.publishing import Publisher
from rolloutwatch.readers.selection import Selection
from rolloutwatch.transport.kafka_link import KafkaLink
from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.monitor import Monitor
from tests.checks.runs import step, steps
from tests.core.folding import Lane
from tests.pipeline.producing import admin_of, stored
from tests.support import command, write_jsonl

SAMPLES = steps(range(4), 16, run="run")


def publish(deployment, *paths):
    connection = Connection(deployment.brokers, deployment.prefix, {})
    with closing(KafkaLink(connection, 30)) as link:
        publisher = Publisher(link, AlreadySent(connection))
        publisher.publish(paths, Selection(), print)
    return publisher.samples, publisher.repeated, publisher.refused


def counted(deployment, partitions=6):
    """What the stream app would make of the samples topic."""
    monitor, lanes = Monitor(Config()), {}
    for record in stored(deployment, "samples", partitions):
        lane = lanes.setdefault(record.partition, Lane(monitor, str(record.partition)))
        lane.send_records([record.value], record.timestamp / 1000)
    return monitor


def test_a_dump_that_is_moved_copied_or_grown_counts_once_and_other_shards_count_too(deployment, tmp_path):
    path = write_jsonl(tmp_path / "a/x.jsonl", SAMPLES[:48])
    assert publish(deployment, path) == (48, 0, 0)
    with admin_of(deployment) as admin:
        admin.create_partitions({f"{deployment.prefix}.samples": 11})
    shutil.move(tmp_path / "a", tmp_path / "b")
    write_jsonl(tmp_path / "b/grown.jsonl", SAMPLES)
    write_jsonl(tmp_path / "b/shard.jsonl", [SAMPLES[0], *step(9, 7, run="run")])
    assert publish(deployment, tmp_path / "b") == (16 + 8, 48 + 48, 0)
    assert counted(deployment, 11).view("run").state.samples == 64 + 8


@pytest.mark.parametrize(("place", "folder"), [(0, "a"), (40, "a"), (40, "moved/a")])
def test_a_dump_that_was_graded_again_is_refused(deployment, tmp_path, place, folder):
    publish(deployment, write_jsonl(tmp_path / "a/x.jsonl", SAMPLES))
    regraded = [sample | {"reward": 0.5} if at == place else sample for at, sample in enumerate(SAMPLES)]
    assert publish(deployment, write_jsonl(tmp_path / folder / "x.jsonl", regraded)) == (0, 0, 1)


def test_the_silence_of_published_dumps_is_a_notice_and_an_old_run_is_finished(deployment, tmp_path):
    write_jsonl(tmp_path / "new/x.jsonl", SAMPLES)
    write_jsonl(tmp_path / "old/x.jsonl", steps(range(4), 16, time=time.time() - 30 * 86_400))
    publish(deployment, tmp_path / "new", tmp_path / "old")
    old, new = counted(deployment).reports(time.time() + 3600)
    assert (old.view.state.finished, old.diagnosis.findings) == (True, [])
    assert [(one.check, one.severity) for one in new.diagnosis.findings] == [("stalled", "info")]


@pytest.mark.slow
def test_the_command_knows_what_the_stream_app_has_counted_and_says_how_to_publish_a_regrade(deployment, tmp_path):
    deployment.worker().ready()
    exporter = deployment.exporter()
    publish(deployment, write_jsonl(tmp_path / "a/x.jsonl", SAMPLES))
    exporter.wait_for(64)
    moved = shutil.move(tmp_path / "a", tmp_path / "b") / "x.jsonl"
    assert "Kafka already had 64 more" in command("publish", moved, env=deployment.env).stdout
    write_jsonl(moved, [sample | {"reward": 1} for sample in SAMPLES])
    refused = command("publish", moved, env=deployment.env)
    assert (refused.returncode, refused.stdout, "--field run=none --run NAME" in refused.stderr) == (2, "", True)
    assert command("publish", moved, "--field", "run=none", "--run", "again", env=deployment.env).returncode == 0
    exporter.wait_for(128)
    assert exporter.run("again")["steps"][3]["metrics"]["reward/mean"] == 1
