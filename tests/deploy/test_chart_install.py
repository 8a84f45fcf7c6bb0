"""The chart and the examples against a real API server."""

import copy
import json
import shlex

import pytest

from rolloutwatch_exporters.http.access import scrape_key
from tests.deploy.chart import BROKER, EXAMPLES, Release, documents, install_kinds, pods_of, values

pytestmark = pytest.mark.slow

KINDS = "deployments,statefulsets,services,configmaps,secrets,poddisruptionbudgets,ingresses,networkpolicies"
OPERATOR_KINDS = "servicemonitors,prometheusrules"
VALUE_SETS = {
    "minimal": BROKER,
    "trial": values("trial"),
    "everything": values("everything"),
    "msk": values("msk"),
    "strimzi": f"--values={EXAMPLES}/strimzi/values.yaml",
}


def exporter_annotations(objects):
    [exporter] = [pod for pod in pods_of(objects) if pod["metadata"]["name"] == "rolloutwatch-exporter"]
    return exporter["metadata"]["annotations"]


@pytest.mark.parametrize("name", VALUE_SETS)
def test_a_release_installs_upgrades_rolls_back_and_uninstalls(cluster_with_operators, name):
    release, kinds = Release(cluster_with_operators), f"{KINDS},{OPERATOR_KINDS}"

    def specs():
        stored = release.stored(kinds).items()
        return {key: item.get("spec") or item["data"] for key, item in stored if not key[1].startswith("sh.helm")}

    release.install(VALUE_SETS[name])
    manifest, installed = release.manifest(), specs()
    assert installed.keys() == manifest.keys() - {("Pod", "rolloutwatch-doctor")}
    assert {("ServiceMonitor", "rolloutwatch"), ("PrometheusRule", "rolloutwatch")} <= installed.keys()
    assert "prometheus.io/scrape" not in exporter_annotations(manifest)
    assert release.refusal(*manifest.values(), *pods_of(manifest)) == ""

    release.upgrade(VALUE_SETS[name], "--set=image.tag=next,stream.replicas=5,config.fold.open_steps=8")
    upgraded = specs()
    assert upgraded["Deployment", "rolloutwatch-stream"]["replicas"] == 5
    changed = {key for key in installed if upgraded[key] != installed[key]}
    assert {name for _, name in changed} == {"rolloutwatch", "rolloutwatch-stream", "rolloutwatch-exporter"}

    release.helm("rollback", "rolloutwatch", "1")
    assert specs() == installed
    release.helm("uninstall", "rolloutwatch")
    assert specs() == {}


def test_the_api_server_would_refuse_a_misspelt_rule_and_a_pod_that_may_be_root(cluster_with_operators):
    release = Release(cluster_with_operators)
    assert "kube-prometheus-stack ignores" in release.install(BROKER)
    manifest = release.manifest()
    rules, pod = copy.deepcopy(manifest["PrometheusRule", "rolloutwatch"]), manifest["Pod", "rolloutwatch-doctor"]
    rules["spec"]["groups"][0]["rules"][0]["anotations"] = {}
    del pod["spec"]["securityContext"]["runAsNonRoot"]
    assert "anotations" in release.refusal(rules)
    assert 'violates PodSecurity "restricted' in release.refusal(pod)


def test_without_the_operator_exporters_are_annotated_and_the_notes_say_so(release):
    notes = release.install(BROKER)
    manifest = release.manifest()
    assert not {"ServiceMonitor", "PrometheusRule"} & {kind for kind, _ in manifest}
    assert (
        exporter_annotations(manifest).items() >= {"prometheus.io/scrape": "true", "prometheus.io/port": "9847"}.items()
    )
    assert "  ROLLOUTWATCH_BROKERS=kafka:9092\n" in notes
    assert "No PrometheusRule was made" in notes
    assert "WARNING" not in notes


def test_the_notes_say_how_to_read_the_token_and_warn_where_there_is_none(release):
    notes = release.install(BROKER, "--set=ingress.enabled=true,ingress.host=rollouts.example.com")
    assert "The page is at http://rollouts.example.com\n" in notes
    [command] = [shlex.split(line) for line in notes.splitlines() if "kubectl get secret" in line]
    token = release.kubectl(*command[1:]).stdout
    assert exporter_annotations(release.manifest())["prometheus.io/path"] == f"/metrics/{scrape_key(token)}"
    release.create_secret("mine", {"token": "sesame\n"})
    release.upgrade(BROKER, "--set=token.secret=mine")
    assert exporter_annotations(release.manifest())["prometheus.io/path"] == f"/metrics/{scrape_key('sesame')}"
    assert "WARNING: the page has no token" in release.upgrade(BROKER, "--set=token.disabled=true")


@pytest.fixture
def stack(cluster_with_operators):
    """A Prometheus object as kube-prometheus-stack makes it. Its kind's schema is left open."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "prometheuses.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "names": {"kind": "Prometheus", "plural": "prometheuses"},
            "scope": "Namespaced",
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    install_kinds(cluster_with_operators, json.dumps(definition))
    selector, elsewhere = {"matchLabels": {"release": "stack"}}, Release(cluster_with_operators)
    spec = {"serviceMonitorSelector": selector, "ruleSelector": selector}
    elsewhere.create(
        {"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "p"}, "spec": spec}
    )
    yield
    elsewhere.kubectl("delete", "prometheuses", "p")


@pytest.mark.usefixtures("stack")
def test_monitors_and_rules_get_the_labels_that_prometheus_selects_unless_some_are_given(cluster_with_operators):
    release = Release(cluster_with_operators)

    def release_labels():
        return [item["metadata"]["labels"].get("release") for item in release.stored(OPERATOR_KINDS).values()]

    assert "WARNING" not in release.install(BROKER)
    assert release_labels() == ["stack", "stack"]
    release.upgrade(BROKER, "--set=monitoring.labels.release=other")
    assert release_labels() == ["other", "other"]
    release.upgrade(BROKER, "--set=monitoring.discoverLabels=false")
    assert release_labels() == [None, None]


def test_the_strimzi_example_passes_strict_validation(cluster_with_operators):
    items = [item for name in ("kafka", "users") for item in documents((EXAMPLES / f"strimzi/{name}.yaml").read_text())]
    assert [item["kind"] for item in items] == ["KafkaNodePool", "Kafka", "KafkaUser", "KafkaUser"]
    assert Release(cluster_with_operators).refusal(*items) == ""


def test_the_pod_templates_of_the_kuberay_example_pass_strict_validation(plain_cluster):
    [job] = documents((EXAMPLES / "kuberay/rayjob.yaml").read_text())
    ray = job["spec"]["rayClusterSpec"]
    for group in ray["headGroupSpec"], *ray["workerGroupSpecs"]:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **group["template"]}
        flags = ["--dry-run=server", "--validate=strict", "--filename=-"]
        assert "pod/ray created" in plain_cluster.kubectl("create", *flags, input=json.dumps(pod)).stdout
