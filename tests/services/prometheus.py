"""Prometheus and Alertmanager."""

import json
from collections.abc import Iterable
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode

import yaml

from tests.services.install import program
from tests.services.process import Process, free_port
from tests.services.web import answers, get

START_TIMEOUT = 60

Labels = dict[str, str]


class Prometheus:
    """Scrapes `targets` ("host:port") and evaluates `rule_files`, both every `interval`.

    Prometheus takes up its targets about five seconds after it is ready, so wait for the first sample.
    """

    def __init__(
        self,
        directory: Path,
        targets: list[str],
        rule_files: Iterable[Path] = (),
        alertmanager: str | None = None,
        interval: str = "1s",
        job: str = "rolloutwatch",
    ):
        self.directory = directory.absolute()
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self._config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": [str(Path(file).absolute()) for file in rule_files],
            "scrape_configs": [{"job_name": job, "static_configs": [{"targets": list(targets)}]}],
        }
        if alertmanager:
            self._config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}

    def __enter__(self) -> "Prometheus":
        self.directory.mkdir(parents=True, exist_ok=True)
        config = self.directory / "prometheus.yml"
        config.write_text(yaml.safe_dump(self._config))
        command = [
            program("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={self.directory / 'prometheus-data'}",
            f"--web.listen-address={self.address}",
            f"--web.external-url={self.url}",
            # An alert that fires before Alertmanager is discovered would otherwise wait a minute.
            "--rules.alert.resend-delay=1s",
        ]
        self._process = Process(command, self.directory / "prometheus.log")
        self._process.wait_until_ready(lambda: answers(f"{self.url}/-/ready"), START_TIMEOUT, "Prometheus")
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()

    def query(self, expr: str) -> list[tuple[Labels, float]]:
        data = self._api("query", query=expr)
        if data["resultType"] == "scalar":
            return [({}, float(data["result"][1]))]
        return [(series["metric"], float(series["value"][1])) for series in data["result"]]

    def query_range(
        self, expr: str, start: float, end: float, step: float | str = 1
    ) -> list[tuple[Labels, list[tuple[float, float]]]]:
        """Each series' labels and (time, value) points. Times are Unix seconds."""
        result = self._api("query_range", query=expr, start=start, end=end, step=step)["result"]
        return [(series["metric"], [(time, float(value)) for time, value in series["values"]]) for series in result]

    def alerts(self) -> list[dict]:
        """Pending and firing alerts, each with its `state`, `labels` and `annotations`."""
        return self._api("alerts")["alerts"]

    def _api(self, endpoint: str, **parameters: object) -> dict:
        try:
            return json.loads(get(f"{self.url}/api/v1/{endpoint}?{urlencode(parameters)}"))["data"]
        except HTTPError as error:
            raise ValueError(f"Prometheus refused {parameters}: {error.read().decode()}") from None


class Alertmanager:
    def __init__(self, directory: Path, config: Path):
        self.directory = directory.absolute()
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self._config = config.absolute()

    def __enter__(self) -> "Alertmanager":
        binary = program("alertmanager")
        command = [
            binary,
            f"--config.file={self._config}",
            f"--storage.path={self.directory / 'alertmanager-data'}",
            f"--web.listen-address={self.address}",
            f"--web.external-url={self.url}",
            "--cluster.listen-address=",
        ]
        # An unpacked Debian package finds its templates relative to its root, two levels above usr/bin.
        self._process = Process(command, self.directory / "alertmanager.log", cwd=binary.parent.parent.parent)
        self._process.wait_until_ready(lambda: answers(f"{self.url}/-/ready"), START_TIMEOUT, "Alertmanager")
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()

    def alerts(self) -> list[dict]:
        """Unresolved alerts, each with its `labels`, `annotations`, `receivers` and `status`."""
        return json.loads(get(f"{self.url}/api/v2/alerts"))
