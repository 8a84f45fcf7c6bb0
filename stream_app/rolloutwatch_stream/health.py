"""Liveness and readiness of a stream worker."""

import time
from collections.abc import Mapping

from aiohttp import web

_HEARD_WITHIN_SECONDS = 30


class Health:
    """A worker is live while its positions advance wherever there is lag.

    With Kafka away nobody can tell, and a restart would not help: the worker is then live, but not ready.
    """

    def __init__(self, stuck_seconds: float) -> None:
        self.has_joined = False
        self._stuck_seconds = stuck_seconds
        self._behind: dict[int, tuple[int | None, float]] = {}
        self._heard_at: float | None = None

    def observe(self, positions: Mapping[int, int | None], ends: Mapping[int, int], now: float) -> None:
        behind = {}
        for number, position in positions.items():
            if (position or 0) < ends[number]:
                earlier = self._behind.get(number)
                behind[number] = earlier if earlier and earlier[0] == position else (position, now)
        self._behind, self._heard_at = behind, now

    def observe_outage(self) -> None:
        self._behind, self._heard_at = {}, None

    def why_not_live(self, now: float) -> str | None:
        stuck = [str(number) for number, (_, since) in self._behind.items() if now - since > self._stuck_seconds]
        return f"no progress on partitions {', '.join(stuck)}, which have lag" if stuck else None

    def why_not_ready(self, now: float) -> str | None:
        if self._heard_at is None or now - self._heard_at > _HEARD_WITHIN_SECONDS:
            return "Kafka is not answering"
        return self.why_not_live(now) if self.has_joined else "it has not joined its consumer group yet"


async def serve_probes(health: Health, host: str, port: int) -> web.AppRunner:
    async def probe(request: web.Request) -> web.Response:
        judge = health.why_not_live if request.path == "/healthz" else health.why_not_ready
        problem = judge(time.monotonic())
        return web.Response(text=f"{problem or 'ok'}\n", status=503 if problem else 200)

    application = web.Application()
    application.add_routes([web.get("/healthz", probe), web.get("/readyz", probe)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, host, port).start()
    return runner
