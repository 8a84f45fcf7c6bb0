"""The options that say who may use a server, and the token that it makes when it needs one."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from rolloutwatch_cli.console import Failure
from rolloutwatch_connection.connection import SettingError, read_secret

if TYPE_CHECKING:
    from rolloutwatch_exporters.http.access import Access

PublicUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="ROLLOUTWATCH_PUBLIC_URL",
        help="Where people open the page: for the links in posts, and as the one other host that loopback answers.",
    ),
]
NoToken = Annotated[
    bool, typer.Option("--no-token", help="Serve off loopback without a token, as behind a proxy of your own.")
]
GuardMetrics = Annotated[
    bool,
    typer.Option(
        "--guard-metrics/--open-metrics",
        envvar="ROLLOUTWATCH_GUARD_METRICS",
        help="Whether /metrics asks for the token, where there is one.",
    ),
]


def access_for(
    host: str,
    public_url: str | None = None,
    *,
    no_token: bool = False,
    guard_metrics: bool = True,
    show_transcripts: bool = False,
) -> "Access":
    from rolloutwatch_exporters.http.access import Access, is_loopback

    public_host = host_of(public_url, "--public-url") if public_url else None
    token = read_secret(os.environ, "ROLLOUTWATCH_TOKEN")
    ingest_token = read_secret(os.environ, "ROLLOUTWATCH_INGEST_TOKEN")
    if token and token == ingest_token:
        raise Failure("ROLLOUTWATCH_INGEST_TOKEN must differ from ROLLOUTWATCH_TOKEN, since it is not to read")
    if token and no_token:
        raise Failure("give --no-token or ROLLOUTWATCH_TOKEN, not both")
    if not (token or no_token or is_loopback(host)):
        token = secrets.token_urlsafe(24)
        print(f"Off loopback this monitor needs a token. Set ROLLOUTWATCH_TOKEN to keep one. For now it is: {token}")
    return Access(
        token=_following("ROLLOUTWATCH_TOKEN", token) if token else None,
        ingest_token=_following("ROLLOUTWATCH_INGEST_TOKEN", ingest_token) if ingest_token else None,
        guards_metrics=guard_metrics,
        any_host=not is_loopback(host),
        public_host=public_host,
        transcripts_to_any_host=show_transcripts,
    )


def host_of(url: str, what: str) -> str:
    """The failure does not show the URL, which may be a secret."""
    try:
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise Failure(f"{what} must be an http:// or https:// URL, with spaces and other such characters percent-encoded")


def _following(variable: str, token: str) -> Callable[[], str]:
    """The token's file may be rewritten. While it is empty or away, the last token holds."""

    def current() -> str:
        nonlocal token
        with suppress(SettingError):
            token = read_secret(os.environ, variable) or token
        return token

    return current
