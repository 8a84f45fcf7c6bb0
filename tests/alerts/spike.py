"""A simulated run whose rewards can vanish, and everything between its `emit` and a webhook."""

import random
from contextlib import contextmanager
from typing import NamedTuple

import rolloutwatch as rw
from tests.alerts.notifications import notifying
from tests.alerts.rule_file import RULES
from tests.deployment import PATIENCE, Deployment, Exporter
from tests.services.process import wait_until
from tests.services.prometheus import Alertmanager, Prometheus

STEP_SIZE = 256


class Watch(NamedTuple):
    exporters: list[Exporter]
    prometheus: Prometheus
    alertmanager: Alertmanager
    posts: list[dict]

    def wait_for_samples(self, count):
        """Until Prometheus has that many in all from every replica."""
        query = f"count(sum by (instance) (rolloutwatch_samples_total) == {count}) == {len(self.exporters)}"
        wait_until(lambda: self.prometheus.query(query), PATIENCE, f"{count} samples in Prometheus")


@contextmanager
def watching(directory, brokers, prefix, interval):
    """Points this process's `emit` at a stream worker, two exporters, Prometheus and Alertmanager."""
    with Deployment(directory, brokers, prefix) as deployment, notifying(directory) as (alertmanager, posts):
        deployment.worker(session_timeout=30).ready()
        exporters = [deployment.exporter(), deployment.exporter()]
        targets = [exporter.address for exporter in exporters]
        with Prometheus(directory, targets, [RULES], alertmanager.address, interval, job="any-name") as prometheus:
            rw.init(brokers=brokers, topic_prefix=prefix, dir=directory / "spool")
            try:
                yield Watch(exporters, prometheus, alertmanager, posts)
            finally:
                rw.flush()
                rw.init()


def emit_steps(run, steps, *, scored=True):
    for step in steps:
        chance = random.Random(step)
        for n in range(STEP_SIZE):
            rw.emit(run=run, step=step, group=n // 8, reward=chance.random() if scored else None)
