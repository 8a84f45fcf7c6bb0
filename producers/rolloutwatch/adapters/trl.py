"""TRL. See docs/frameworks/trl.md."""

from rolloutwatch.frameworks.trl.live import watch

__all__ = ["watch"]
