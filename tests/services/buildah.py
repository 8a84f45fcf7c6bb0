"""Builds and runs images with buildah, which needs no daemon. It needs root.

A container gets its own files, user and capabilities. It shares this machine's network, processes and cgroups.
"""

import ast
import json
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.services import base_image
from tests.services.install import Unavailable, from_apt, run_installer
from tests.services.process import Process, tail

# buildah's own limits are higher than a process that is itself in a sandbox may set.
_LIMITS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
_PIP_SETTINGS = "index-url", "extra-index-url", "trusted-host", "cert"
_BUILD_SECONDS = 600


class Buildah(ExitStack):
    """A store of images of its own, which begins with the stand-in for the base image and is deleted on exit."""

    def __init__(self, directory: Path):
        super().__init__()
        if sys.platform != "linux" or os.geteuid():
            raise Unavailable("building the image needs root on Linux")
        self._directory = directory
        program, files = from_apt("buildah"), base_image.base_files()
        store = self.enter_context(TemporaryDirectory(dir=directory))
        self._command = ["env", f"TMPDIR={store}", program, f"--root={store}/images", f"--runroot={store}/state"]
        self.callback(self._call, "rm", "--all")  # It unmounts them too.
        base = self._call("from", "scratch")
        self._call("add", base, files, "/")
        self._call("config", f"--env=PATH={base_image.PATH}", "--env=LANG=C.UTF-8", base)
        self._call("commit", "--rm", base, base_image.NAME)

    def build(self, dockerfile: Path, context: Path, tag: str) -> None:
        options = ["--isolation=chroot", "--pull-never", *_LIMITS, *self._pip_volumes()]
        self._call("build", *options, f"--file={dockerfile}", f"--tag={tag}", context)

    def config(self, image: str) -> dict:
        """Its `User`, `Env`, `Entrypoint` and so on."""
        return json.loads(self._call("inspect", "--type=image", image))["OCIv1"]["config"]

    def create(self, image: str) -> "Container":
        name = self._call("from", "--pull-never", *_LIMITS, image)
        run = [*self._command, "run", "--isolation=chroot", "--cap-drop=ALL"]
        return Container(run, name, Path(self._call("mount", name)))

    def _call(self, *args: str | Path) -> str:
        with Process([*self._command, *args], self._directory / "buildah.log") as buildah:
            assert buildah.wait(_BUILD_SECONDS) == 0, tail(buildah.output())
            return buildah.output().strip()

    def _pip_volumes(self) -> list[str]:
        """Lends the build this machine's package index and certificates. They are not kept in the image."""
        settings = {}
        listed = run_installer(sys.executable, "-m", "pip", "config", "list").splitlines()
        for line in sorted(listed, key=lambda line: line.startswith(":env:")):
            name, _, value = line.partition("=")
            if (key := name.rpartition(".")[2]) in _PIP_SETTINGS:
                settings[key] = " ".join(ast.literal_eval(value).split())
        file = self._directory / "pip.conf"
        file.write_text("[global]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))
        certificates = [f"--volume={path}:{path}:ro"] if (path := settings.get("cert")) else []
        return [f"--volume={file}:/etc/pip.conf:ro", *certificates]


class Container:
    """`root` is where this machine sees its files."""

    def __init__(self, run: list, name: str, root: Path):
        self._run, self._name, self.root = run, name, root

    def start(self, command: list[str], log: Path, env: dict | None = None, volumes=(), user=None) -> Process:
        """As the image's user, unless another is given. `volumes` are as in `docker run`."""
        options = [f"--env={name}={value}" for name, value in (env or {}).items()]
        options += [f"--volume={volume}" for volume in volumes] + ([f"--user={user}"] if user else [])
        return _Contained([*self._run, *options, self._name, "--", *command], log)


class _Contained(Process):
    """The command runs below buildah's own processes, in their group."""

    def signal(self, sig: int) -> None:
        os.kill(self.command_pid, sig)

    @property
    def command_pid(self) -> int:
        return next(
            pid for pid in _descendants(self.pid) if b"buildah" not in Path(f"/proc/{pid}/cmdline").read_bytes()
        )


def _descendants(pid: int) -> list[int]:
    """Each comes before its own."""
    found = []
    for thread in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, thread.read_text().split()):
                found += [child, *_descendants(child)]
    return found
