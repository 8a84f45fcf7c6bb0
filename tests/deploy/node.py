"""Stands in for a kubelet: runs a pod's exact command, environment and files as a local process.

Only what a container's namespaces would give is translated: mount paths become folders, ports become free ones on
loopback, and a Service's name becomes the address of a pod that it selects.
"""

import base64
import os
import re
import signal
import socket
from contextlib import ExitStack, suppress

from tests.deploy.chart import selects
from tests.deployment import PATIENCE, Scrape
from tests.services.process import Process, free_port, wait_until
from tests.services.web import answers, get
from tests.support import COMMAND


def translated(text, replacements):
    """Replaces whole paths, hosts and ports, the longest first."""
    words = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])(?:{words})(?![\w-])", lambda match: str(replacements[match[0]]), text)


class Node(ExitStack):
    """`outside` maps the addresses and paths that belong to no pod, such as an external Kafka's."""

    def __init__(self, release, directory, outside=None):
        super().__init__()
        self.release, self.directory, self.outside = release, directory, outside or {}
        self.pods = []

    def start(self, manifest, private_ports=()):
        objects = self.release.stored("configmaps,secrets,services")
        pod = LocalPod(manifest, self.directory / f"{len(self.pods)}-{manifest['metadata']['name']}", private_ports)
        self.pods.append(pod)
        pod.prepare(objects, self._services(objects) | self.outside)
        self.callback(pod.kill)
        pod.start()
        return pod

    def _services(self, objects):
        return {
            f"{name}.{self.release.namespace}.svc:{port['port']}": pod.address_of(port["targetPort"])
            for (kind, name), service in objects.items()
            if kind == "Service"
            for port in service["spec"]["ports"]
            for pod in self.pods
            if selects(service["spec"]["selector"], pod.manifest) and (pod.process is None or pod.process.alive)
        }


class LocalPod:
    def __init__(self, manifest, directory, private_ports):
        self.manifest, self.directory, self.process = manifest, directory, None
        [self._container] = manifest["spec"]["containers"]
        self._named_ports = {port.get("name"): port["containerPort"] for port in self._container.get("ports", [])}
        self._ports = {number: free_port() for number in (*self._named_ports.values(), *private_ports)}
        self._root = directory / "root"
        self._root.mkdir(parents=True)

    def address_of(self, port):
        return f"127.0.0.1:{self._ports[self._named_ports.get(port, port)]}"

    def prepare(self, objects, addresses):
        ports = {str(number): local for number, local in self._ports.items()}
        self._replacements = {"0.0.0.0": "127.0.0.1", **ports, **self._moved_paths(), **addresses}
        for volume in self.manifest["spec"]["volumes"]:
            (self.directory / volume["name"]).mkdir()
            for name, text in self._files(volume, objects):
                (self.directory / volume["name"] / name).write_text(text)

    def start(self):
        """Again after `kill`, with the same volumes."""
        for container in self.manifest["spec"].get("initContainers", []):
            with self._run(container) as step:
                assert step.wait(PATIENCE) == 0, step.output()
        self.process = self._run(self._container)

    def passes(self, probe):
        action = self._container[probe]
        if http := action.get("httpGet"):
            return answers(f"http://{self.address_of(http['port'])}{http['path']}")
        host, port = self.address_of(action["tcpSocket"]["port"]).split(":")
        with suppress(OSError), socket.create_connection((host, int(port)), 5):
            return True
        return False

    def ready(self):
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            self.process.wait_until_ready(lambda probe=probe: self.passes(probe), PATIENCE, self.directory.name)
        return self

    def terminate(self):
        """As a kubelet does, but it is a failure to need SIGKILL, or to have written outside the volumes."""
        self.process.signal(signal.SIGTERM)
        assert self.process.wait(self.manifest["spec"]["terminationGracePeriodSeconds"]) == 0, self.process.output()
        assert not list(self._root.iterdir())

    def kill(self):
        if self.process:
            self.process.kill()

    @property
    def url(self):
        return f"http://{self.address_of('http')}"

    def scrape(self):
        """As a Prometheus does that goes by the pod's annotations."""
        return Scrape(get(self.url + self.manifest["metadata"]["annotations"]["prometheus.io/path"]).decode())

    def counted(self):
        return self.scrape().sum("samples_total")

    def wait_until_counted(self, samples):
        wait_until(lambda: self.counted() >= samples, PATIENCE, f"{samples} samples")
        assert self.counted() == samples

    def _moved_paths(self):
        return {mount["mountPath"]: self.directory / mount["name"] for mount in self._container["volumeMounts"]}

    def _files(self, volume, objects):
        if "configMap" in volume:
            for name, text in objects["ConfigMap", volume["configMap"]["name"]]["data"].items():
                yield name, translated(text, self._replacements)
        for source in volume.get("projected", {}).get("sources", []):
            data = objects["Secret", source["secret"]["name"]]["data"]
            for item in source["secret"]["items"]:
                yield item["path"], base64.b64decode(data[item["key"]]).decode()

    def _run(self, container):
        variables = {
            item["name"]: translated(self._value(item), self._replacements) for item in container.get("env", [])
        }
        words = [translated(word, self._replacements) for word in container["command"] + container.get("args", [])]
        return self._launch(container, words, variables)

    def _launch(self, container, words, variables):
        image = {"PATH": os.pathsep.join([str(COMMAND.parent), os.defpath]), "HOME": self._root}
        command = ["env", "-i", *(f"{name}={value}" for name, value in (image | variables).items()), *words]
        return Process(command, self.directory / f"{container['name']}.log", cwd=self._root)

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        label = re.fullmatch(r"metadata\.labels\['(.+)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"])[1]
        return self.manifest["metadata"]["labels"][label]
