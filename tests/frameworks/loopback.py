"""Keeps a script that drives a framework from reaching, or listening on, anything but this machine's loopback."""

import os
import sys

_LOOPBACK = ("127.0.0.1", "::1", "localhost")


def stay_on_loopback():
    os.environ.pop("WANDB_API_KEY", None)  # ART logs to W&B whenever this is set.
    sys.addaudithook(_refuse_other_hosts)


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.bind", "socket.connect") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in _LOOPBACK:
        raise PermissionError(f"{event} for {host!r}: tests stay on loopback")
