"""The bodies that are posted. docs/webhooks.md describes them."""

import html
import re
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from rolloutwatch_exporters.webhook.ledger import Notice

_HEADINGS = {"escalated": "NOW CRITICAL", "reminded": "STILL OPEN", "reopened": "BACK AGAIN", "ended": "ENDED"}
_ENDINGS = {
    "recovered": "It was last seen at step {last_step}.",
    "withdrawn": "It no longer holds.",
    "run_over": "The run has finished or gone idle, without recovering.",
}
_SUSPECTS_SHOWN = 3
_MARKDOWN = re.compile(r"[\\`*~|\[\]]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
"""What Markdown would read as markup. An underscore inside a word is none."""


def slack_payload(notice: Notice, base_url: str, *, reads_markdown: bool = True) -> dict[str, Any]:
    """A lead's message gives the cause, then what followed, then advice.

    Slack's imitators ignore `mrkdwn` and read Markdown, so it is escaped for all but Slack, which would show that.
    """
    lead = notice.finding
    lines = [f"{_HEADINGS.get(notice.event, lead.severity.upper())} {lead.check} in {notice.run} ({notice.id})"]
    if notice.ending:
        last_step = max(finding.last_step for finding in (lead, *notice.followers))
        lines.append(f"{_ENDINGS[notice.ending].format(last_step=last_step)} It was: {lead.message}")
    else:
        lines.append(lead.message)
    lines += [f"Suspect: {suspect['text']}." for suspect in (lead.suspects or [])[:_SUSPECTS_SHOWN]]
    if reads_markdown:
        lines = [_MARKDOWN.sub(r"\\\g<0>", line) for line in lines]
    text = "\n".join([*map(_inert, lines), page_link(notice, base_url)])  # Only Slack would read `&amp;` in a link.
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def json_payload(notice: Notice, base_url: str, delivery: str) -> dict[str, Any]:
    """It holds Slack's keys too, so that a chat service which ignores the others takes it as it is."""
    return {
        "id": notice.id,
        "delivery": delivery,
        "event": notice.event,
        "ending": notice.ending,
        "page": notice.is_page,
        "run": notice.run,
        "url": page_link(notice, base_url),
        "finding": msgspec.to_builtins(notice.finding),
        "followers": msgspec.to_builtins(notice.followers),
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
