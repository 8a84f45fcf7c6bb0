"""Finds the programs that tests need, or installs them into a cache without root."""

import asyncio
import fcntl
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.services.process import tail

OLDEST_JAVA = 17
OPENJDK = "openjdk=21.0.10"
CONDA_PACKAGES = {
    "npm": ["nodejs=22"],
    "java": [OPENJDK],
    "javac": [OPENJDK],
    "mvn": ["maven=3.9.16", OPENJDK],
    "prometheus": ["prometheus=2.34.0"],
    "promtool": ["prometheus=2.34.0"],
    "helm": ["kubernetes-helm=4.2.0"],
    "kube-apiserver": ["kubernetes-server=1.34.3"],
    "kubectl": ["kubernetes-client=1.34.3"],
    "etcd": ["etcd=3.4.16"],
    "docker-compose": ["docker-compose=5.5.1"],
    "python3.12": ["python=3.12"],
}
# The packages that may hold each program: later releases ship promtool on its own.
DEBIAN_PACKAGES = {
    "prometheus": ["prometheus"],
    "promtool": ["prometheus", "promtool"],
    "alertmanager": ["prometheus-alertmanager"],
    "amtool": ["prometheus-alertmanager"],
}
ALIASES = {"alertmanager": ["prometheus-alertmanager"], "chromium": ["chromium-browser", "google-chrome"]}


class Unavailable(Exception):
    """A service is not on this machine and could not be installed."""


def cache_dir() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = Path(os.environ.get("ROLLOUTWATCH_TEST_CACHE") or caches / "rolloutwatch").absolute()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Unavailable(f"cannot create the cache (ROLLOUTWATCH_TEST_CACHE moves it): {error}") from error
    return directory


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The cache's directory `name`. One process fills it while the others wait, and none sees it half full."""
    target = cache_dir() / name
    if target.exists():
        return target
    with target.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            with tempfile.TemporaryDirectory(prefix=f"{name}.partial-", dir=target.parent) as scratch:
                staging = Path(scratch, name)
                staging.mkdir()
                fill(staging)
                staging.rename(target)
    return target


def run_installer(*args: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    command = [str(arg) for arg in args]
    try:
        result = subprocess.run(
            command, cwd=cwd, env={**os.environ, **(env or {})}, input="", capture_output=True, text=True, timeout=900
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(str(error)) from error
    if result.returncode:
        raise Unavailable(f"`{' '.join(command)}` failed:\n{tail(result.stdout + result.stderr, 15)}")
    return result.stdout


@functools.cache
def program(name: str) -> Path:
    """The program's path: from PATH, else from Debian, else from conda-forge."""
    if name == "chromium":
        return _chromium()
    found = _find(name)
    if found and (name != "java" or _java_version(found) >= OLDEST_JAVA):
        return found
    reasons = [f"found no usable {name} on PATH"]
    for packages, install in (DEBIAN_PACKAGES, _from_debian), (CONDA_PACKAGES, from_conda_forge):
        if name in packages:
            try:
                return install(name)
            except Unavailable as error:
                reasons.append(str(error))
    raise Unavailable("; ".join(reasons))


def java_environment() -> dict[str, str]:
    """Makes Maven use `program("java")`, whatever JAVA_HOME said."""
    return {"JAVA_HOME": "", "PATH": os.pathsep.join([str(program("java").parent), *os.get_exec_path()])}


def _find(name: str, directory: Path | None = None) -> Path | None:
    for candidate in [name, *ALIASES.get(name, [])]:
        if found := shutil.which(candidate, path=directory):
            return Path(found).absolute()
    return None


def _java_version(java: Path) -> int:
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(\d+)', banner)
    return int(match[1]) if match else 0


def _from_debian(name: str) -> Path:
    for package in DEBIAN_PACKAGES[name]:
        root = cached(f"debian-{package}", functools.partial(_unpack_debian_package, package))
        if found := _find(name, root / "usr/bin"):
            return found
    raise Unavailable(f"Debian's packages hold no {name}")


def _unpack_debian_package(package: str, root: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        downloads = Path(scratch)
        try:
            run_installer("apt-get", "download", package, cwd=downloads)
        except Unavailable:
            # The system's lists are missing or stale, and only root may refresh them.
            (downloads / "lists/partial").mkdir(parents=True)
            private = ["-o", f"Dir::State::Lists={downloads / 'lists'}", "-o", f"Dir::Cache={downloads}"]
            run_installer("apt-get", *private, "update")
            run_installer("apt-get", *private, "download", package, cwd=downloads)
        run_installer("dpkg", "-x", next(downloads.glob("*.deb")), root)
    if package == "prometheus-alertmanager":
        _relocate_alertmanager(root / "usr/bin/prometheus-alertmanager")


def _relocate_alertmanager(binary: Path) -> None:
    # Debian's build will not start without its templates, whose directory is compiled in and has no flag.
    # A relative path of the same length finds them when it runs from the unpacked package's root.
    absolute, relative = b"/usr/share/prometheus/alertmanager", b"usr/share/prometheus//alertmanager"
    binary.write_bytes(binary.read_bytes().replace(absolute, relative))


def from_conda_forge(name: str) -> Path:
    specs = CONDA_PACKAGES[name]
    entry = "conda-" + specs[0].replace("=", "-")
    folder = cached(entry, lambda staging: install_conda_packages(specs, staging, cache_dir() / entry))
    if found := _find(name, folder / "bin"):
        return found
    raise Unavailable(f"conda-forge's {specs[0]} holds no {name}")


def install_conda_packages(specs: list[str], staging: Path, final: Path) -> None:
    """They are written to `staging`, and work once that folder is seen at `final`."""
    # In a thread of its own, because the caller may be inside an event loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, _install_conda_packages(specs, staging, final)).result()
        except Exception as error:  # rattler's errors share no base class.
            raise Unavailable(f"could not install {specs[0]} from conda-forge: {error}") from error


async def _install_conda_packages(specs: list[str], staging: Path, final: Path) -> None:
    import rattler

    downloads = cache_dir() / "rattler"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, staging, cache_dir=downloads / "packages", alternative_target_prefix=final, show_progress=False
    )


def _chromium() -> Path:
    if setting := os.environ.get("ROLLOUTWATCH_TEST_CHROMIUM"):
        if found := shutil.which(setting):
            return Path(found)
        raise Unavailable(f"ROLLOUTWATCH_TEST_CHROMIUM names no program: {setting}")
    if found := _find("chromium"):
        return found
    if os.geteuid() == 0 and shutil.which("apt-get"):
        return from_apt("chromium")
    return _chromium_from_playwright()


def from_apt(name: str) -> Path:
    """For a program that needs too many shared libraries, or files of its own, to be unpacked into the cache."""
    with (cache_dir() / "apt.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _find(name):
            run_installer("apt-get", "update")
            options = ["--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"]
            run_installer("apt-get", "install", *options, name, env={"DEBIAN_FRONTEND": "noninteractive"})
    if found := _find(name):
        return found
    raise Unavailable(f"apt-get installed {name}, but it is not on PATH")


def _chromium_from_playwright() -> Path:
    def fill(staging: Path) -> None:
        command = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
        run_installer(*command, env={"PLAYWRIGHT_BROWSERS_PATH": str(staging)})

    for path in cached("playwright-chromium", fill).glob("chromium-*/**/*"):
        if path.name in ("chrome", "Chromium", "Google Chrome for Testing") and path.is_file():
            return path
    raise Unavailable("Playwright's download holds no Chromium: set ROLLOUTWATCH_TEST_CHROMIUM")
