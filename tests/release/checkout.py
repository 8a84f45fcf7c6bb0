"""The released code, from git's history, to run beside today's."""

import functools
import os
from pathlib import Path

from tests.services.install import cached, run_installer
from tests.support import ROOT

FIRST, LATEST = "f9eae2e", "c8a710d"


def released_path(commit: str) -> str:
    """For a PYTHONPATH, where it takes the place of today's packages. Raises `Unavailable` without the history."""
    folder = cached(f"checkout-{commit}", functools.partial(_extract, commit))
    return os.pathsep.join(str(file.parents[1]) for file in sorted(folder.glob("*/rolloutwatch*/__init__.py")))


def _extract(commit: str, folder: Path) -> None:
    archive = folder / "release.tar"
    run_installer("git", "archive", "--output", archive, commit, cwd=ROOT)
    run_installer("tar", "--extract", "--file", archive, cwd=folder)
    archive.unlink()
