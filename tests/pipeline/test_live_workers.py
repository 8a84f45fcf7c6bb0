"""The client against a real broker."""

import sys

import pytest

from tests.client.programs import run_trainer, write_program
from tests.deployment import Deployment
from tests.services.kafka import LocalKafka
from tests.services.process import wait_until
from tests.support import command


def test_children_forked_at_any_moment_of_the_parents_connecting_deliver(deployment, tmp_path):
    deployment.worker().ready()
    source = """
        import multiprocessing, time

        def work():
            rw.emit(reward=1)
            assert rw.flush(60)

        rw.emit(reward=1)
        children = []
        for pause in 0, 0.02, 0.1, 0.3, 2:
            time.sleep(pause)
            children.append(multiprocessing.get_context("fork").Process(target=work))
            children[-1].start()
        for child in children:
            child.join()
        work()
        assert not any(child.exitcode for child in children)
    """
    run_trainer(tmp_path, source, BROKERS=deployment.brokers, TOPIC_PREFIX=deployment.prefix)
    if list((tmp_path / "log").rglob("*.rwlog")):  # On a crowded machine a child may exit before it has connected.
        assert command("publish", env=deployment.env).returncode == 0
    deployment.exporter().wait_for(7)


@pytest.mark.slow
def test_losses_in_a_long_outage_reach_metrics_and_the_ledger_balances(tmp_path):
    source = """
        import os, pathlib, sys, time
        def wait_for(name):
            print(name, flush=True)
            while not pathlib.Path(sys.argv[1], name).exists():
                time.sleep(0.05)

        for _ in range(100):
            rw.emit()
        rw.flush(60)
        wait_for("outage")
        for n in range(80_000):
            rw.emit(step=n // 1000 - 1, id=os.urandom(90).hex())
            if n % 5000 == 0:
                rw.flush(0.2)
        rw.flush(1)
        wait_for("never")
    """
    with LocalKafka(tmp_path / "kafka") as broker, Deployment(tmp_path, broker.address) as deployment:
        deployment.worker().ready()
        exporter = deployment.exporter()
        env = {"ROLLOUTWATCH_SPOOL_BYTES": "500000"}
        trainer = deployment.program(sys.executable, write_program(tmp_path, source), tmp_path, env=env)
        exporter.wait_for(100)
        broker.pause()  # What is in flight now will arrive late, after the worker has given up on it.
        (tmp_path / "outage").touch()
        wait_until(lambda: "never" in trainer.output(), 90, "the trainer")
        broker.resume()

        def ledger():
            scrape = exporter.scrape()
            return [scrape.sum(f"samples{kind}_total") for kind in ("", "_lost", "_rejected")]

        wait_until(lambda: sum(ledger()) >= 80_100, 120, "the spool to drain")
        wait_until(lambda: not list((tmp_path / "log/spool").iterdir()), 60, "the spool to be removed")
        wait_until(lambda: not exporter.scrape().sum("lag_records"), 60, "the stream app")
        counted, lost, rejected = ledger()
        assert (counted + lost, rejected) == (79_100, 1000)
        assert lost > 0
