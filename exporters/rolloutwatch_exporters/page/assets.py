"""The page's static files, and the policy that they run under."""

from functools import cache
from importlib.resources import files

CONTENT_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def assets() -> dict[str, str]:
    """By file name."""
    folder = files("rolloutwatch_exporters.page") / "static"
    return {
        file.name: file.read_text("utf-8") for file in folder.iterdir() if file.name.rpartition(".")[2] in CONTENT_TYPES
    }


def content_policy(*, script: str, style: str, image: str, connect: str) -> str:
    """Trusted types make the browser refuse `innerHTML` and its like, so users' text can never become markup."""
    return (
        f"default-src 'none'; script-src {script}; style-src {style}; img-src {image}; connect-src {connect}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
