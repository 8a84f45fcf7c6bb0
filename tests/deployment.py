"""The product's own commands as processes, wired together as a user would."""

import json
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from tests.services.process import Process, free_port, wait_until
from tests.services.web import answers, get
from tests.support import COMMAND

PATIENCE = 90


class Scrape:
    """One answer of /metrics. Names are given without their prefix."""

    def __init__(self, text):
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def series(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == f"rolloutwatch_{name}" and labels.items() <= sample.labels.items()
        ]

    def sum(self, name, **labels):
        return sum(sample.value for sample in self.series(name, **labels))

    def by(self, label, name, **labels):
        return {sample.labels[label]: sample.value for sample in self.series(name, **labels)}


class Server(Process):
    """A command that listens on a port of its own."""

    def __init__(self, args, log, env=None, port=None):
        self.port = port = port or free_port()
        self.address = f"127.0.0.1:{port}"
        self.url = f"http://{self.address}"
        super().__init__([COMMAND, *args, "--port", port], log, env)

    def ready(self):
        self.wait_until_ready(lambda: answers(f"{self.url}/readyz"), PATIENCE, self.log.stem)
        return self


class Exporter(Server):
    def scrape(self):
        return Scrape(get(f"{self.url}/metrics").decode())

    def json(self, path):
        return json.loads(get(f"{self.url}{path}"))

    def ingest(self, body, query="", headers=None):
        """The status and the answer. `body` is bytes, or rows to send as JSON Lines."""
        if isinstance(body, list):
            body = "".join(json.dumps(row) + "\n" for row in body).encode()
        with closing(HTTPConnection(self.address, timeout=PATIENCE)) as connection:
            connection.request("POST", f"/api/ingest{query}", body, headers or {})
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def is_guarded(self):
        """Whether it refuses a request that names another host."""
        try:
            get(f"{self.url}/metrics", headers={"Host": "elsewhere.example"})
        except HTTPError:
            return True
        return False

    def run(self, name):
        """None until the run is known."""
        with suppress(HTTPError):
            return self.json(f"/api/runs/{quote(name, safe='')}")

    def rows(self, run):
        """How many rows it holds of the training split's current steps."""
        return self.json(f"/api/rows/rollouts?run={quote(run, safe='')}")["total"]

    def wait_for(self, expected, name="samples_total", **labels):
        """Waits until a metric's sum reaches `expected`, and fails if it then is any other number."""
        self.wait_until_ready(lambda: answers(f"{self.url}/healthz"), PATIENCE, self.log.stem)
        with suppress(TimeoutError):
            wait_until(lambda: self.scrape().sum(name, **labels) >= expected, PATIENCE, name)
        assert self.scrape().sum(name, **labels) == expected


class Deployment(ExitStack):
    """Starts workers and exporters for one topic prefix, and kills them on exit. `config` is TOML."""

    def __init__(self, directory, brokers=None, prefix="rolloutwatch", config="", env=None):
        super().__init__()
        self.directory, self.brokers, self.prefix = directory, brokers, prefix
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "config.toml").write_text(config)
        self.env = {
            "ROLLOUTWATCH_BROKERS": brokers or "",
            "ROLLOUTWATCH_TOPIC_PREFIX": prefix,
            "ROLLOUTWATCH_CONFIG": str(directory / "config.toml"),
            "ROLLOUTWATCH_DIR": str(directory / "log"),
            "ROLLOUTWATCH_CACHE_DIR": str(directory / "cache"),
            "TMPDIR": str(directory),
            **(env or {}),
        }
        self._started = 0

    def worker(self, *flags, partitions=2, session_timeout=4):
        arguments = ["stream", "--partitions", partitions, "--session-timeout", session_timeout, *flags]
        return self.enter_context(Server(arguments, self._log("stream"), self.env))

    def exporter(self, *arguments, port=None):
        return self.enter_context(Exporter(["serve", *arguments], self._log("exporter"), self.env, port))

    def program(self, *args, env=None):
        return self.enter_context(Process(args, self._log("program"), self.env | (env or {})))

    def _log(self, name):
        self._started += 1
        return self.directory / f"{name}-{self._started}.log"
