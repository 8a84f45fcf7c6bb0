import pytest
from playwright.sync_api import expect

from tests.page.browser import chromium
from tests.page.site import PATIENCE, Site

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="package")
def browser():
    """Not for the session: Playwright holds this thread's event loop, which other tests need."""
    with chromium() as running:
        yield running


@pytest.fixture
def complaints():
    """What the browser's console said. A test that expects something there takes it out."""
    return []


@pytest.fixture
def page(browser, complaints, idle_site):
    """Any error, warning or breach of the content policy fails the test. It closes before the site does."""
    with browser.new_context(viewport={"width": 1366, "height": 900}) as context:
        page = context.new_page()
        page.on("console", lambda message: "willReadFrequently" in message.text or complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        yield page
        said = list(complaints)
    assert not said


@pytest.fixture
def idle_site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()


@pytest.fixture
def site(idle_site):
    idle_site.start()
    return idle_site
