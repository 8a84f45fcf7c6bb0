"""Each check's entry in the runbook, for the page to show with or without a server."""

from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from rolloutwatch_core.checks import CATALOGUE
from rolloutwatch_core.query.document import Document


@cache
def runbook_entries() -> Document:
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    return {
        "entries": [
            {
                "check": check.name,
                "title": check.words.meaning,
                "fires_on": _element(SyntaxTreeNode(markdown.parseInline(check.words.fires_on))),
                "quiet_for": _element(SyntaxTreeNode(markdown.parseInline(check.words.quiet_for))),
                "text": list(map(_element, SyntaxTreeNode(markdown.parse(check.words.runbook)).children)),
            }
            for check in CATALOGUE.values()
        ]
    }


def _element(node: SyntaxTreeNode) -> Document | str:
    """A tree, because the page's policy lets it make no markup from strings."""
    if node.is_root or node.type == "inline" or node.hidden:
        return {"tag": "span", "children": list(map(_element, node.children))}
    if node.type in ("text", "softbreak"):
        return node.content if node.type == "text" else " "
    if node.type in ("code_inline", "fence", "code_block"):
        return {"tag": "code" if node.type == "code_inline" else "pre", "children": [node.content]}
    return {"tag": node.tag, "children": list(map(_element, node.children)), **_target(str(node.attrs.get("href", "")))}


def _target(href: str) -> Document:
    """Links to other entries and to the web. One to a file of the docs would lead nowhere from here."""
    for check in CATALOGUE.values():
        if href == f"#{check.heading.lower()}":
            return {"check": check.name}
    return {"href": href} if href.startswith("https://") else {}
