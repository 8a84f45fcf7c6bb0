"""Posts bodies, with bounded retries. The URL is a secret, so neither it nor an error's text is ever logged."""

import asyncio
import logging
from collections.abc import Sequence

import aiohttp
from yarl import URL

logger = logging.getLogger(__name__)

PAUSES = (1, 3, 9, 27, 60)
"""Seconds before each retry."""
MOST_PENDING = 1000
_ATTEMPT_SECONDS = 10
_CONNECTIONS = 4
_LONGEST_RETRY_AFTER = 60


class Delivery:
    """Posts about one finding keep their order. A post that is waiting to be retried holds up no other finding's."""

    def __init__(self, url: str, pauses: Sequence[float] = PAUSES) -> None:
        self._url = URL(url, encoded=True)  # Quoting it anew would break a signature in it.
        self._pauses = pauses
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_ATTEMPT_SECONDS), trust_env=True)
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._pending: dict[asyncio.Task[None], str] = {}

    def send(self, finding_id: str, body: bytes) -> None:
        if len(self._pending) >= MOST_PENDING:
            logger.warning("dropped a post about finding %s: %d wait for the webhook", finding_id, MOST_PENDING)
            return
        earlier = [task for task, about in self._pending.items() if about == finding_id]
        task = asyncio.create_task(self._deliver(finding_id, body, earlier))
        self._pending[task] = finding_id
        task.add_done_callback(self._pending.pop)

    async def close(self, patience: float) -> None:
        if self._pending:
            _, unsent = await asyncio.wait(list(self._pending), timeout=patience)
            for task in unsent:
                task.cancel()
            if unsent:
                logger.warning("stopped with %d posts to the webhook unsent", len(unsent))
        await self._session.close()

    async def _deliver(self, finding_id: str, body: bytes, earlier: list[asyncio.Task[None]]) -> None:
        if earlier:
            await asyncio.wait(earlier)
        for pause in (*self._pauses, None):
            problem, retry_after = await self._attempt(body)
            if problem is None:
                logger.info("posted finding %s to the webhook", finding_id)
                return
            if pause is None or retry_after is None:
                logger.warning("gave up posting finding %s to the webhook: %s", finding_id, problem)
                return
            logger.warning("will retry posting finding %s to the webhook: %s", finding_id, problem)
            await asyncio.sleep(max(pause, retry_after))

    async def _attempt(self, body: bytes) -> tuple[str | None, float | None]:
        """What went wrong, and the least wait before a retry, or None where one would not help."""
        headers = {"Content-Type": "application/json"}
        try:
            async with (
                self._connections,
                self._session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status, asked = response.status, response.headers.get("Retry-After", "")
        except Exception as error:
            return type(error).__name__, 0
        if 200 <= status < 300:
            return None, None
        wait = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
        return f"HTTP {status}", wait if status >= 500 or status in (408, 429) else None
