"""The chart's pods and Compose's services, as containers of the built image.

Their paths, users and volumes are real. They share this machine's network, so hosts and ports are translated to
loopback. buildah cannot make a container's root read-only, so what was written there is looked for afterwards.
"""

import os
import shutil
import signal
from contextlib import ExitStack

from tests.deploy.node import LocalPod, translated
from tests.deployment import PATIENCE


class Image:
    def __init__(self, buildah, tag):
        self.create, self.config = lambda: buildah.create(tag), buildah.config(tag)
        self.files = self.create().root

    def written_in(self, container):
        """The files that the image's user has made outside the container's volumes."""
        user = int(self.config["User"].split(":")[0])
        owned = {path.relative_to(container.root) for path in container.root.rglob("*") if path.lstat().st_uid == user}
        return {path for path in owned if not (self.files / path).exists()}


class ContainerPod(LocalPod):
    def __init__(self, image, manifest, directory):
        super().__init__(manifest, directory, private_ports=())
        self._image, self._created = image, image.create()

    def terminate(self):
        """With the hook that a kubelet runs first."""
        if hook := self._container.get("lifecycle", {}).get("preStop"):
            with self._launch({**self._container, "name": "hook"}, hook["exec"]["command"], {}) as process:
                assert process.wait(PATIENCE) == 0, process.output()
        super().terminate()
        assert not self._image.written_in(self._created)

    def _moved_paths(self):
        return {}

    def _launch(self, container, words, variables):
        security, volumes = self.manifest["spec"]["securityContext"], []
        for mount in container["volumeMounts"]:
            folder = self.directory / mount["name"]
            os.chown(folder, 0, security["fsGroup"])
            folder.chmod(0o2775)
            volumes.append(f"{folder}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}")
        user = f"{security['runAsUser']}:{security['runAsGroup']}"
        assert user == self._image.config["User"]
        return self._created.start(words, self.directory / f"{container['name']}.log", variables, volumes, user)


class ComposeProject(ExitStack):
    """`addresses` translates hosts and ports, and `variables` are added to each service's."""

    def __init__(self, image, services, directory, addresses, variables):
        super().__init__()
        self._image, self._services, self._directory = image, services, directory
        self._addresses, self._variables = addresses, variables
        self._containers = {name: image.create() for name, service in services.items() if "build" in service}

    def up(self, name):
        """Returns once it is healthy, if it has a check."""
        service = self._services[name]
        process = self.execute(
            name, (service.get("entrypoint") or self._image.config["Entrypoint"]) + service["command"]
        )
        if "healthcheck" in service:
            _, *check = service["healthcheck"]["test"]
            process.wait_until_ready(lambda: self.execute(name, check, "check").wait(PATIENCE) == 0, PATIENCE, name)
        return process

    def execute(self, name, words, purpose="main"):
        service = self._services[name]
        variables = {key: translated(value, self._addresses) for key, value in service["environment"].items()}
        volumes = [self._volume(volume) for volume in service.get("volumes", [])]
        volumes += [self._tmpfs(name, path) for path in service["tmpfs"]]
        command = [translated(word, self._addresses) for word in words]
        log = self._directory / f"{name}-{purpose}.log"
        return self.enter_context(self._containers[name].start(command, log, variables | self._variables, volumes))

    def stop(self, name, process):
        process.signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 0, process.output()
        assert not self._image.written_in(self._containers[name])

    def _volume(self, volume):
        """As in Docker, a new volume takes its owner and mode from the image's folder."""
        folder, original = self._directory / volume["source"], self._image.files / volume["target"].lstrip("/")
        if not folder.exists():
            shutil.copytree(original, folder)
            os.chown(folder, original.stat().st_uid, original.stat().st_gid)
        return f"{folder}:{volume['target']}:{'ro' if volume.get('read_only') else 'rw'}"

    def _tmpfs(self, name, path):
        folder = self._directory / name / path.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o1777)
        return f"{folder}:{path}"
