import asyncio

from aiohttp.test_utils import TestClient, TestServer

from rolloutwatch_core.config import Config
from rolloutwatch_core.query.feed_status import FeedStatus
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_exporters.server import build_app
from tests.deployment import Scrape


def feed_series(status, *, is_fed):
    monitor = Monitor(Config())
    monitor.status = status

    async def fetch():
        async with TestClient(TestServer(build_app(monitor, is_fed=lambda: is_fed))) as client:
            return Scrape(await (await client.get("/metrics")).text())

    scrape = asyncio.run(fetch())
    return [[series.value for series in scrape.series(name)] for name in ("feed_up", "feed_dead")]


def test_the_rules_can_tell_a_dead_feed_from_an_outage_of_kafka():
    assert feed_series(FeedStatus(ready=True), is_fed=True) == [[1], []]
    assert feed_series(FeedStatus(ready=True, problem="no broker answers"), is_fed=True) == [[0], []]
    assert feed_series(FeedStatus(ready=True), is_fed=False) == [[0], [1]]
    assert feed_series(FeedStatus(ready=False), is_fed=False) == [[0], [1]]
