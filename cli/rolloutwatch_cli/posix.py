"""Refuses the commands that need a POSIX system where there is none, as on Windows."""

import functools
from collections.abc import Callable
from importlib.util import find_spec

from rolloutwatch_cli.console import Failure


def posix_only(command: Callable[..., None]) -> Callable[..., None]:
    """For servers, which lock files, read resource limits and stop on signals. Their `--help` works everywhere."""

    @functools.wraps(command)
    def checked(**options: object) -> None:
        if find_spec("fcntl") is None:
            raise Failure(f"`{command.__name__}` needs Linux or macOS, so on Windows run it in WSL or in a container")
        command(**options)

    return checked
