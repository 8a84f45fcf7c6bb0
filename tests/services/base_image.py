"""A stand-in for `python:3.12-slim`, for machines that reach no registry.

Like the original, it is a minimal Debian with no compiler, and has Python 3.12 in /usr/local. Unlike it, the Debian
release is this system's, and the Python is conda-forge's, which brings its own OpenSSL, SQLite and C++ library.
"""

import platform
import tempfile
from pathlib import Path

from tests.services.install import CONDA_PACKAGES, Unavailable, cached, from_apt, install_conda_packages, run_installer

NAME = "python:3.12-slim"
PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"


def base_files() -> Path:
    """A tar archive of its file system."""
    return cached("base-image-python-3.12", _assemble) / "files.tar"


def _assemble(directory: Path) -> None:
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        root = Path(scratch, "root")
        # The first stage only unpacks the essential packages. The second would have to mount /proc.
        run_installer(from_apt("debootstrap"), "--variant=minbase", "--foreign", release, root, _mirror(release))
        if (root / "proc").is_symlink():  # Inside a container, debootstrap links it to the machine's.
            (root / "proc").unlink()
            (root / "proc").mkdir()
        install_conda_packages(CONDA_PACKAGES["python3.12"], root / "usr/local", Path("/usr/local"))
        leftovers = [f"--exclude=./{path}" for path in ("debootstrap", "var/cache/apt", "var/lib/apt", "dev/*")]
        run_installer("tar", "--create", "--file", directory / "files.tar", *leftovers, "--directory", root, ".")


def _mirror(release: str) -> str:
    """Where this system gets its own packages."""
    sources = ["indextargets", "--no-release-info", "--format=$(REPO_URI)", f"Release: {release}", "Component: main"]
    if mirrors := run_installer("apt-get", *sources).split():
        return mirrors[0]
    raise Unavailable(f"apt knows no source for {release}")
