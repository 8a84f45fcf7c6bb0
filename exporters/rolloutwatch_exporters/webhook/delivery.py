"""Sends posts until they are accepted. The URL is a secret, so neither it nor an error's text is ever logged."""

import asyncio
import json
import logging
from collections.abc import Callable, Mapping
from itertools import chain, repeat

import aiohttp
from yarl import URL

from rolloutwatch_exporters.webhook.memory import Post

logger = logging.getLogger(__name__)

PAUSES = (1, 2, 4, 8, 15, 30)
"""Seconds before each retry. The last is repeated."""
REFUSAL_PAUSE = 60
"""After a refusal that only a person can mend, such as a revoked URL."""
_ATTEMPT_SECONDS = 10
_CONNECTIONS = 4
_LONGEST_RETRY_AFTER = 60
_LONGEST_ANSWER = 1 << 16
_BUSY_CODES = (-1, 11232, 45009, 130101)
"""A busy server, and the rate limits of Feishu, WeCom and DingTalk."""


class Delivery:
    """Posts about one incident keep their order. A post that is waiting to be retried holds up no other incident's."""

    def __init__(self, url: str, accepted: Callable[[str], None]) -> None:
        self._url = URL(url, encoded=True)  # Quoting it anew would break a signature in it.
        self._accepted = accepted
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_ATTEMPT_SECONDS), trust_env=True)
        self._connections = asyncio.Semaphore(_CONNECTIONS)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def follow(self, posts: Mapping[str, Post]) -> None:
        """Sends each of these once, and stops sending any other."""
        for key in self._tasks.keys() - posts.keys():
            self._tasks.pop(key).cancel()
        latest: dict[tuple[str, str], asyncio.Task[None]] = {}
        for key, post in posts.items():
            about = post.run, post.incident
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._deliver(key, post, latest.get(about)))
            latest[about] = self._tasks[key]

    async def close(self, patience: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=patience)
        self.follow({})
        await self._session.close()

    async def _deliver(self, key: str, post: Post, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        logged = None
        for pause in chain(PAUSES, repeat(PAUSES[-1])):
            problem, least_pause = await self._attempt(post.body.encode())
            if problem is None:
                logger.info("posted incident %s to the webhook", post.incident)
                self._accepted(key)
                return
            if problem != logged:
                logger.warning("will retry posting incident %s to the webhook: %s", post.incident, logged := problem)
            await asyncio.sleep(max(pause, least_pause))

    async def _attempt(self, body: bytes) -> tuple[str | None, float]:
        """What went wrong, if anything, and the least wait before a retry."""
        headers = {"Content-Type": "application/json"}
        try:
            async with (
                self._connections,
                self._session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status, asked = response.status, response.headers.get("Retry-After", "")
                if 200 <= status < 300:
                    return _refusal(await _read_answer(response))
        except Exception as error:
            return type(error).__name__, 0
        wait = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
        return f"HTTP {status}", wait if status >= 500 or status in (408, 429) else REFUSAL_PAUSE


async def _read_answer(response: aiohttp.ClientResponse) -> object:
    """Its JSON. None where it is something else, too long, or never ends: the status then speaks for it."""
    content = b""
    try:
        while len(content) <= _LONGEST_ANSWER and (chunk := await response.content.read(_LONGEST_ANSWER)):
            content += chunk
        return json.loads(content)
    except (ValueError, RecursionError, aiohttp.ClientError, asyncio.TimeoutError):
        return None


def _refusal(answer: object) -> tuple[str | None, float]:
    """Feishu, DingTalk and WeCom answer 200 whatever happened. The body's text may quote the URL, so it is not told."""
    if not isinstance(answer, dict):
        return None, 0
    for key in "errcode", "code", "StatusCode":
        if isinstance(code := answer.get(key), int) and code != 0 and not 200 <= code < 300:
            return f"its answer has {key} {code}", 0 if code in _BUSY_CODES else REFUSAL_PAUSE
    if answer.get("ok") is False or answer.get("success") is False or answer.get("error"):
        return "its answer reports an error", REFUSAL_PAUSE
    return None, 0
