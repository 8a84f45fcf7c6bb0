"""The bodies that are posted. docs/webhooks.md describes them."""

import html
import uuid
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from rolloutwatch_exporters.webhook.ledger import Notice

_ENDINGS = {
    "recovered": "Healthy again after step {last_step}.",
    "withdrawn": "It no longer holds.",
    "run_over": "The run has finished or gone idle, without recovering.",
}


def slack_payload(notice: Notice, base_url: str) -> dict[str, Any]:
    finding = notice.finding
    heading = {"opened": finding.severity.upper(), "escalated": "NOW CRITICAL", "ended": "ENDED"}[notice.event]
    body = finding.message
    if notice.ending:
        body = f"{_ENDINGS[notice.ending].format(last_step=finding.last_step)} It was: {body}"
    lines = f"{heading} {finding.check} in {notice.run} ({notice.id})", body, page_link(notice, base_url)
    return {"text": "\n".join(map(_inert, lines)), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def json_payload(notice: Notice, base_url: str) -> dict[str, Any]:
    """It holds Slack's keys too, so that a chat service which ignores the others takes it as it is."""
    return {
        "id": notice.id,
        "delivery": uuid.uuid4().hex,
        "event": notice.event,
        "ending": notice.ending,
        "run": notice.run,
        "url": page_link(notice, base_url),
        "finding": msgspec.to_builtins(notice.finding),
        **slack_payload(notice, base_url),
    }


def page_link(notice: Notice, base_url: str) -> str:
    finding = notice.finding
    view = {"run": notice.run, "split": finding.split, "source": finding.source, "step": finding.last_step}
    fragment = urlencode({key: value for key, value in view.items() if value is not None}, quote_via=quote)
    return f"{base_url.rstrip('/')}/#{fragment}"


def _inert(line: str) -> str:
    """Slack reads `<…>` as a mention or a link whatever `mrkdwn` says, and its imitators read a bare `@name`."""
    visible = "".join(character if character.isprintable() else " " for character in line)
    return html.escape(visible, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
