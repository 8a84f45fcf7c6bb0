"""HTTP requests to services on loopback."""

import ssl
import urllib.request
from collections.abc import Mapping


def get(url: str, headers: Mapping[str, str] | None = None, tls: ssl.SSLContext | None = None) -> bytes:
    # A proxy from the environment could not reach this machine's loopback.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    with opener.open(urllib.request.Request(url, headers=dict(headers or {})), timeout=30) as response:
        return response.read()


def answers(url: str, headers: Mapping[str, str] | None = None, tls: ssl.SSLContext | None = None) -> bool:
    try:
        get(url, headers, tls)
    except OSError:
        return False
    return True
