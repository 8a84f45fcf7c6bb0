"""deploy/Dockerfile, built by buildah and run against real Kafka as the chart and Compose run it.

The base image is a stand-in for `python:3.12-slim`, made locally: see tests/services/base_image.py. The servers listen
on loopback, where the chart and Compose have them listen on every address.
"""

import json
import re
import shutil
from contextlib import ExitStack
from importlib.metadata import distributions
from pathlib import Path

import pytest
from pyarrow.parquet import read_metadata

import rolloutwatch
from rolloutwatch_exporters.page.assets import assets
from tests.deploy.chart import BROKER, pod_of, render
from tests.deploy.containers import ComposeProject, ContainerPod, Image
from tests.deployment import PATIENCE, Scrape
from tests.services.buildah import Buildah
from tests.services.process import free_port, wait_until
from tests.services.web import answers, get
from tests.support import ROOT

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

EMIT = """
import rolloutwatch as rw

for n in range(300):
    rw.emit(run="shipped", step=n // 100, reward=None if n % 10 == 0 else 1.0)
assert rw.flush(60)
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    with Buildah(tmp_path_factory.mktemp("image")) as buildah:
        buildah.build(ROOT / "deploy/Dockerfile", ROOT, "rolloutwatch")
        yield Image(buildah, "rolloutwatch")


def output_of(process):
    with process:
        assert process.wait(PATIENCE) == 0, process.output()
    return process.output()


def assert_runs_as_the_images_user(image, process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.command_pid}/status").read_text().splitlines())
    user, group = (int(status[name].split()[1]) for name in ("Uid", "Gid"))
    assert image.config["User"] == f"{user}:{group}"
    assert user != 0


def assert_serves_what_was_emitted(url, token):
    def read(path):
        return get(url + path, {"Authorization": f"Bearer {token}"}).decode()

    def total(name):
        return Scrape(read("/metrics")).sum(name, run="shipped")

    def rows():
        return json.loads(read("/api/rows/rollouts?run=shipped"))["total"]

    wait_until(lambda: total("samples_total") >= 300 and rows() >= 300, PATIENCE, "the samples and their rows")
    assert (total("samples_total"), total("rewards_missing_total"), rows()) == (300, 30, 300)
    assert not answers(f"{url}/api/runs")
    assert {name: read("/" if name == "index.html" else f"/static/{name}") for name in assets()} == assets()
    assert 'id="rolloutrewardmissing"' in read("/runbook")


def test_the_image_holds_only_pinned_versions_and_nothing_of_its_build(image):
    site = [str(folder) for folder in image.files.glob("opt/rolloutwatch/lib/*/site-packages")]
    installed = {f"{re.sub('[_.]', '-', item.name.lower())}=={item.version}" for item in distributions(path=site)}
    installed.remove(f"rolloutwatch=={rolloutwatch.__version__}")
    assert {"faust-streaming", "aws-msk-iam-sasl-signer-python"} <= {pin.split("==")[0] for pin in installed}
    assert installed <= {line.split()[0] for line in (ROOT / "requirements.txt").read_text().splitlines()}
    assert not (image.files / "source").exists()


def test_with_no_settings_the_image_prints_its_help_and_reports_on_mounted_parquet(image, tmp_path):
    container, entrypoint = image.create(), image.config["Entrypoint"]
    assert "serve" in output_of(container.start(entrypoint + image.config["Cmd"], tmp_path / "help.log"))

    dumps = shutil.copytree(ROOT / "tests/readers/fixtures/trl/mixed", tmp_path / "dumps")
    command = [*entrypoint, "report", "/data", "--json"]
    report = container.start(command, tmp_path / "report.log", volumes=[f"{dumps}:/data:ro"])
    [run] = json.loads(output_of(report))["runs"]
    assert run["samples"] == sum(read_metadata(file).num_rows for file in dumps.rglob("*.parquet")) > 0


def test_the_charts_pods_count_exactly_pass_helm_test_and_stop_cleanly(image, broker, prefix, tmp_path):
    objects = render(BROKER, f"--set=kafka.topicPrefix={prefix},topics.partitions=2")
    addresses = {"kafka:9092": broker.address}

    def start(kind, name):
        pod = ContainerPod(image, pod_of(objects[kind, f"rolloutwatch-{name}"]), tmp_path / name)
        pod.prepare(objects, addresses)
        stack.callback(pod.kill)
        pod.start()
        return pod

    with ExitStack() as stack:
        stream, exporter = start("Deployment", "stream").ready(), start("Deployment", "exporter").ready()
        settings = {"ROLLOUTWATCH_BROKERS": broker.address, "ROLLOUTWATCH_TOPIC_PREFIX": prefix}
        output_of(image.create().start(["python", "-c", EMIT], tmp_path / "emit.log", settings))
        assert_serves_what_was_emitted(exporter.url, (exporter.directory / "secrets/token").read_text())

        addresses["rolloutwatch.default.svc:9847"] = exporter.address_of("http")
        doctor = output_of(start("Pod", "doctor").process)
        assert {line.split()[0] for line in doctor.splitlines()} == {"ok"}, doctor
        for pod in stream, exporter:
            assert_runs_as_the_images_user(image, pod.process)
            pod.terminate()
            assert "Traceback" not in pod.process.output()
        assert list((exporter.directory / "store/store").rglob("*.sqlite"))


def test_composes_services_count_exactly_and_keep_their_store_in_its_volume(image, services, broker, prefix, tmp_path):
    addresses = {"0.0.0.0": "127.0.0.1", "kafka:19092": broker.address, "9847": free_port(), "9848": free_port()}
    url = f"http://127.0.0.1:{addresses['9847']}"

    def demo_samples():
        scrape = Scrape(get(f"{url}/metrics", {"Authorization": f"Bearer {token}"}).decode())
        return scrape.sum("samples_total") - scrape.sum("samples_total", run="shipped")

    with ComposeProject(image, services, tmp_path, addresses, {"ROLLOUTWATCH_TOPIC_PREFIX": prefix}) as project:
        token = output_of(project.up("token")).split()[-1]
        running = {name: project.up(name) for name in ("stream", "exporter")}
        output_of(project.execute("stream", ["python", "-c", EMIT], "emit"))
        assert_serves_what_was_emitted(url, token)

        running["demo"] = project.up("demo")
        running["demo"].wait_until_ready(demo_samples, PATIENCE, "the demo")
        for name, process in reversed(running.items()):
            assert_runs_as_the_images_user(image, process)
            project.stop(name, process)
            assert "Traceback" not in process.output()
    assert list((tmp_path / "store/store").rglob("*.sqlite"))
