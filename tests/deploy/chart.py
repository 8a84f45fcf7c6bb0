"""The chart, rendered with no cluster or installed in one."""

import base64
import json
import os
import subprocess
import uuid

import yaml

from tests.services.install import program
from tests.support import ROOT

CHART = ROOT / "helm/rolloutwatch"
EXAMPLES = ROOT / "examples"
BROKER = "--set=kafka.brokers=kafka:9092"
OPERATOR = [f"--api-versions=monitoring.coreos.com/v1/{kind}" for kind in ("ServiceMonitor", "PrometheusRule")]


def values(name):
    return f"--values={CHART}/ci/{name}-values.yaml"


def documents(text):
    return [document for document in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if document]


def by_kind_and_name(text):
    return {(item["kind"], item["metadata"]["name"]): item for item in documents(text)}


def helm_template(*flags, release="rolloutwatch"):
    command = [program("helm"), "template", release, CHART, *flags]
    return subprocess.run(command, capture_output=True, text=True, env={"KUBECONFIG": os.devnull}, timeout=120)


def render(*flags, release="rolloutwatch"):
    result = helm_template(*flags, release=release)
    assert result.returncode == 0, result.stderr
    return by_kind_and_name(result.stdout)


def pod_of(item):
    """The pod that a workload's controller would create, or the pod itself."""
    if item["kind"] == "Pod":
        return item
    template, name = item["spec"]["template"], item["metadata"]["name"]
    claims = [
        {"name": claim["metadata"]["name"], "persistentVolumeClaim": {"claimName": name}}
        for claim in item["spec"].get("volumeClaimTemplates", [])
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**template["metadata"], "name": name},
        "spec": {**template["spec"], "volumes": template["spec"]["volumes"] + claims},
    }


def pods_of(objects):
    return [pod_of(item) for (kind, _), item in objects.items() if kind in ("Deployment", "StatefulSet", "Pod")]


def selects(selector, pod):
    return selector.items() <= pod["metadata"]["labels"].items()


def install_kinds(cluster, *definitions):
    cluster.kubectl("apply", "--server-side", "--filename=-", input="\n---\n".join(definitions))
    cluster.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")


class Release:
    """The release `rolloutwatch`, in a new namespace that enforces the `restricted` level."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.namespace = f"n{uuid.uuid4().hex[:8]}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace, "labels": labels}})

    def helm(self, *args):
        return self._cluster.helm(*args, "--namespace", self.namespace).stdout

    def kubectl(self, *args, **options):
        return self._cluster.kubectl(*args, "--namespace", self.namespace, **options)

    def install(self, *flags):
        """Returns what Helm prints, with the notes."""
        return self.helm("install", "rolloutwatch", CHART, *flags)

    def upgrade(self, *flags):
        return self.helm("upgrade", "rolloutwatch", CHART, *flags)

    def create(self, item):
        self.kubectl("create", "--filename=-", input=json.dumps(item))

    def create_secret(self, name, data):
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
        self.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": encoded})

    def refusal(self, *items):
        """What the API server has against these objects, under strict validation and pod security."""
        flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "--filename=-"]
        return self.kubectl("apply", *flags, input=yaml.safe_dump_all(items), check=False).stderr

    def manifest(self):
        """What Helm sent, and the pod of `helm test`."""
        return by_kind_and_name(
            self.helm("get", "manifest", "rolloutwatch") + self.helm("get", "hooks", "rolloutwatch")
        )

    def stored(self, kinds):
        """What the API server holds."""
        items = json.loads(self.kubectl("get", kinds, "--output=json").stdout)["items"]
        return {(item["kind"], item["metadata"]["name"]): item for item in items}
