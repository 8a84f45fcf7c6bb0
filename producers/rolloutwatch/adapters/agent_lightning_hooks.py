"""A hooks file for Agent Lightning 1.x, which loads it in the trainer's own process."""

from agentlightning.hooks import RolloutHooks

from rolloutwatch.adapters.agent_lightning import watch


class Hooks(RolloutHooks):  # type: ignore[misc]
    def on_startup(self, store: object = None) -> None:
        watch()
