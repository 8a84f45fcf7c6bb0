"""Installed releases, their pods run as local processes against real Kafka."""

import json
import re
import sys
from base64 import b64decode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import kafka
import pytest
from kafka import admin as acl

from rolloutwatch_connection.connection import Connection
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.marks import Note
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_exporters.marks_keeper import MarksKeeper
from rolloutwatch_exporters.webhook.file_memory import FileMemory, load
from rolloutwatch_exporters.webhook.topic_memory import TopicMemory
from rolloutwatch_store.marks_file import MarksFile
from tests.deploy.chart import BROKER, EXAMPLES, documents, pod_of, values
from tests.deploy.node import Node
from tests.deployment import PATIENCE
from tests.services import kafka as test_kafka
from tests.services.install import cached, program
from tests.services.process import Process, wait_until
from tests.services.web import answers

pytestmark = pytest.mark.long

EMIT = "import rolloutwatch as rw; [rw.emit(step=1, reward=None) for _ in range(100)]; assert rw.flush(60)"
EMIT_UNTIL_TOLD = """
import itertools, pathlib, time
import rolloutwatch as rw

for sent in itertools.count():
    if pathlib.Path("stop").exists():
        break
    rw.emit(run=f"run-{sent % 8}", step=sent // 400, reward=1.0)
    time.sleep(0.005)
assert rw.flush(60)
print(sent)
"""


def start(node, name):
    return node.start(pod_of(node.release.stored("deployments")["Deployment", f"rolloutwatch-{name}"]))


def start_worker(node, code, **settings):
    variables = {f"ROLLOUTWATCH_{name}": value for name, value in settings.items()}
    return node.enter_context(
        Process([sys.executable, "-c", code], node.directory / "worker.log", variables, node.directory)
    )


def assert_helm_test_passes(node):
    doctor = node.start(node.release.manifest()["Pod", "rolloutwatch-doctor"]).process
    assert doctor.wait(PATIENCE) == 0, doctor.output()
    assert {line.split()[0] for line in doctor.output().splitlines()} == {"ok"}, doctor.output()
    assert "has seen the probe" in doctor.output()


def admin_of(address):
    return closing(kafka.KafkaAdminClient(bootstrap_servers=address))


def test_a_trial_release_counts_samples_and_outlasts_a_restart_of_its_kafka(release, tmp_path):
    notes = release.install(
        values("trial"),
        "--set=topics.partitions=2,topics.samplesRetentionDays=1,config.checks.reward_missing.mute=true",
    )
    jars = cached(f"kafka-{test_kafka.VERSION}", test_kafka._download_jars)
    with Node(release, tmp_path, {"/opt/kafka/libs": jars, "java": program("java")}) as node:
        pod = pod_of(release.stored("statefulsets")["StatefulSet", "rolloutwatch-kafka"])
        assert pod["spec"]["containers"][0]["image"] == f"apache/kafka:{test_kafka.VERSION}"
        broker = node.start(pod, private_ports=[9093]).ready()
        stream, exporter = start(node, "stream").ready(), start(node, "exporter").ready()

        told = dict(re.findall(r"ROLLOUTWATCH_(\w+)=([^<\n]+)", notes))
        assert told.pop("BROKERS") == f"rolloutwatch-kafka.{release.namespace}.svc:9092"
        start_worker(node, EMIT, BROKERS=broker.address_of("kafka"), **told)
        exporter.wait_until_counted(100)
        assert not exporter.scrape().series("finding"), "the values mute the only check that would fire"

        with admin_of(broker.address_of("kafka")) as admin:
            names = [f"rolloutwatch.{name}" for name in ("samples", "state", "steps")]
            assert [len(topic["partitions"]) for topic in admin.describe_topics(names)] == [2, 2, 2]
            topics = admin.describe_configs([acl.ConfigResource("topic", name) for name in names])["topic"]
        assert topics["rolloutwatch.samples"]["retention.ms"]["value"] == "86400000"
        assert topics["rolloutwatch.state"]["cleanup.policy"]["value"] == "compact"

        broker.kill()
        wait_until(lambda: not stream.passes("readinessProbe"), PATIENCE, "the worker to miss Kafka")
        assert stream.passes("livenessProbe")
        assert exporter.passes("livenessProbe")
        assert exporter.passes("readinessProbe")
        broker.start()
        broker.ready()
        stream.ready()
        assert_helm_test_passes(node)
        assert exporter.counted() == 100
        stream.terminate()
        exporter.terminate()
        assert list((exporter.directory / "store/store").iterdir())


def test_a_worker_sends_by_http_with_the_charts_token_which_outlasts_an_upgrade(release, broker, prefix, tmp_path):
    def token():
        return b64decode(release.stored("secrets")["Secret", "rolloutwatch-ingest"]["data"]["token"]).decode()

    notes = release.install(BROKER, f"--set=kafka.topicPrefix={prefix},topics.partitions=1,ingest.enabled=true")
    assert f"ROLLOUTWATCH_INGEST_URL=http://rolloutwatch.{release.namespace}.svc:9847" in notes
    first = token()
    release.upgrade("--reuse-values")
    assert token() == first
    with Node(release, tmp_path, {"kafka:9092": broker.address}) as node:
        start(node, "stream").ready()
        exporter = start(node, "exporter").ready()
        start_worker(node, EMIT, INGEST_URL=exporter.url, INGEST_TOKEN=first)
        exporter.wait_until_counted(100)
        assert not answers(f"{exporter.url}/api/runs", {"Authorization": f"Bearer {first}"})


def test_an_upgrade_and_a_rollback_under_load_lose_nothing(release, broker, prefix, tmp_path):
    def roll(pods):
        for name, old in pods.items():
            pods[name] = start(node, name).ready()
            old.terminate()
        before = pods["exporter"].counted()
        wait_until(lambda: pods["exporter"].counted() > before, PATIENCE, "new samples")

    release.install(BROKER, f"--set=kafka.topicPrefix={prefix},topics.partitions=2")
    with Node(release, tmp_path, {"kafka:9092": broker.address}) as node:
        pods = {name: start(node, name).ready() for name in ("stream", "exporter")}
        worker = start_worker(node, EMIT_UNTIL_TOLD, BROKERS=broker.address, TOPIC_PREFIX=prefix)
        wait_until(pods["exporter"].counted, PATIENCE, "the first samples")

        release.upgrade("--reuse-values", "--set=topics.partitions=3,config.export.recent_steps=0")
        roll(pods)
        assert not pods["exporter"].scrape().series("step_samples")
        release.helm("rollback", "rolloutwatch", "1")
        roll(pods)
        assert pods["exporter"].scrape().series("step_samples")

        (tmp_path / "stop").touch()
        assert worker.wait(PATIENCE) == 0, worker.output()
        exporter = pods["exporter"]
        exporter.wait_until_counted(int(worker.output().split()[-1]))
        assert len(exporter.scrape().series("lag_records")) == 3


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A broker that knows the users of the Strimzi example, and allows them only what it does."""
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:client",
        "ssl.principal.mapping.rules": "RULE:.*CN=([^,]+).*/$1/",
    }
    with test_kafka.LocalKafka(tmp_path_factory.mktemp("secured"), settings, secured=True) as broker:
        with admin_of(broker.address) as admin:
            for user in documents((EXAMPLES / "strimzi/users.yaml").read_text()):
                name, mechanism = user["metadata"]["name"], user["spec"]["authentication"]["type"]
                admin.alter_user_scram_credentials([acl.UserScramCredentialUpsertion(name, mechanism, f"{name}-pw")])
                assert not admin.create_acls(list(acls_of(user)))["failed"]
        yield broker


def acls_of(user):
    def constant(word):
        return re.sub("(?<=[a-z])(?=[A-Z])", "_", word).upper()

    patterns = {"literal": acl.ACLResourcePatternType.LITERAL, "prefix": acl.ACLResourcePatternType.PREFIXED}
    for rule in user["spec"]["authorization"]["acls"]:
        resource = rule["resource"]
        kind = acl.ResourceType[constant(resource["type"])]
        pattern = acl.ResourcePattern(kind, resource["name"], patterns[resource["patternType"]])
        for operation in rule["operations"]:
            allowed = acl.ACLOperation[constant(operation)]
            yield acl.ACL(f"User:{user['metadata']['name']}", "*", allowed, acl.ACLPermissionType.ALLOW, pattern)


def ray_worker():
    [job] = documents((EXAMPLES / "kuberay/rayjob.yaml").read_text())
    spec = job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["template"]["spec"]
    spec["containers"][0]["command"] = ["python", "-c", EMIT]
    return {"metadata": {"name": "ray", "labels": {"ray.io/cluster": "swe-32b-x1"}}, "spec": spec}


def test_the_strimzi_and_kuberay_examples_work_together_with_their_acls(release, secured, tmp_path):
    for user in "rolloutwatch-monitor", "rolloutwatch-worker":
        release.create_secret(user, {"password": f"{user}-pw"})
    release.create_secret("rollouts-cluster-ca-cert", {"ca.crt": secured.ca_file.read_text()})
    release.create_secret("page", {"token": "sesame"})
    one_broker = "--set=topics.replication=1,topics.partitions=1"
    release.install(f"--values={EXAMPLES}/strimzi/values.yaml", one_broker, "--set=token.secret=page")
    with Node(release, tmp_path, {"rollouts-kafka-bootstrap:9093": secured.listeners["SASL_SSL"]}) as node:
        first = start(node, "stream").ready()
        release.upgrade("--reuse-values", "--set=topics.partitions=2")
        start(node, "stream").ready()
        first.terminate()
        exporter = start(node, "exporter").ready()
        assert not answers(f"{exporter.url}/metrics")
        worker = node.start(ray_worker()).process
        assert worker.wait(PATIENCE) == 0, worker.output()
        exporter.wait_until_counted(100)
        assert exporter.scrape().by("run", "samples_total") == {"swe-32b": 100}
        assert len(exporter.scrape().series("lag_records")) == 2
        assert not answers(f"{exporter.url}/api/runs")
        assert answers(f"{exporter.url}/api/runs", {"Authorization": "Bearer sesame"})
        assert_helm_test_passes(node)


def test_an_exporter_with_no_right_to_the_marks_topic_posts_from_its_file_and_says_so(
    secured, prefix, tmp_path, caplog
):
    settings = {"TLS_CA_FILE": str(secured.ca_file), "SASL_USERNAME": "rolloutwatch-worker"}
    settings["SASL_PASSWORD"] = "rolloutwatch-worker-pw"
    environ = {f"ROLLOUTWATCH_{name}": value for name, value in settings.items()}
    local = FileMemory(tmp_path / "state", [])
    with closing(TopicMemory(Connection(secured.listeners["SASL_SSL"], prefix, environ), "receiver", local)) as memory:
        state = memory.claim(is_fit=True)
        state.watched_until = 7.0
        memory.save(state)
    assert f"{prefix}.marks" in memory.problem
    assert "pages may repeat" in caplog.text
    assert load(tmp_path / "state").state == state

    file, note = MarksFile(tmp_path / "marks", []), Note(run="r", began=0, by="", at=1, id="a", step=0, text="x")
    keeper = MarksKeeper(Monitor(Config()), file, Connection(secured.listeners["SASL_SSL"], prefix, environ))
    keeper.follow(lambda _: True)
    assert (keeper.is_up, keeper.problem, "shares no acknowledgements" in caplog.text) == (False, None, True)
    keeper.add(note)
    assert (file.read(), "only in this replica's folder" in keeper.problem) == ([note], True)


@pytest.fixture
def webhook():
    """Its URL, and the bodies that it has been sent."""
    bodies = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", bodies
        server.shutdown()


def test_a_client_certificate_and_a_webhook_come_from_secrets(release, secured, prefix, webhook, tmp_path):
    url, posts = webhook
    files = {"ca.crt": secured.ca_file, "tls.crt": secured.cert_file, "tls.key": secured.key_file}
    release.create_secret("identity", {key: path.read_text() for key, path in files.items()})
    release.create_secret("chat", {"url": url})
    release.install(
        BROKER,
        f"--set=kafka.topicPrefix={prefix},topics.partitions=1",
        "--set=kafka.tls.ca.secret=identity,kafka.tls.client.secret=identity",
        "--set=webhook.secret=chat,publicUrl=https://rollouts.example.com/",
    )
    with Node(release, tmp_path, {"kafka:9092": secured.listeners["MTLS"]}) as node:
        start(node, "stream").ready()
        start(node, "exporter").ready()
        assert_helm_test_passes(node)
        start_worker(node, EMIT, BROKERS=secured.address, TOPIC_PREFIX=prefix, RUN="broken")
        post = wait_until(lambda: posts, PATIENCE, "a post")[0]
    assert post["finding"]["check"] == "reward_missing"
    assert post["url"].startswith("https://rollouts.example.com/#run=broken")
