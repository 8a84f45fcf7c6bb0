"""The page as the commands serve it, and as the wheel ships it."""

import sys
import zipfile

import pytest
from playwright.sync_api import expect

from tests.deployment import PATIENCE, Deployment, Server
from tests.page.site import region, steps_of, tile
from tests.support import ROOT, command, run_program, write_jsonl

pytestmark = pytest.mark.slow


def test_the_demo_leads_from_its_list_to_rollouts_without_a_reward(page, tmp_path):
    with Server(["demo"], tmp_path / "demo.log", {"TMPDIR": str(tmp_path)}) as demo:
        page.goto(demo.ready().url)
        expect(page.locator("td.health")).to_have_text("Critical", timeout=PATIENCE * 1000)
        page.get_by_role("link", name="simulated-demo").click()
        page.get_by_role("link", name="See the rollouts").first.click()
        expect(region(page, "Examples").get_by_text("grader_timeout").first).to_be_visible()
        page.goto("about:blank")


def test_the_page_follows_kafka(page, broker, prefix, tmp_path):
    with Deployment(tmp_path, broker.address, prefix) as deployment:
        deployment.worker().ready()
        page.goto(deployment.exporter().ready().url)
        expect(page.get_by_text("Waiting for the first rollout")).to_be_visible()
        samples = write_jsonl(tmp_path / "samples.jsonl", steps_of("streamed", range(3)))
        assert command("publish", samples, env=deployment.env).returncode == 0
        page.get_by_role("link", name="streamed").click(timeout=PATIENCE * 1000)
        page.get_by_role("link", name="2", exact=True).click()
        expect(tile(page, "Samples")).to_have_text("16")
        page.goto("about:blank")


def test_the_wheel_holds_the_static_files(tmp_path):
    built = run_program(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name.rpartition("/")[2] for name in wheel.namelist() if "/page/static/" in name}
    assert shipped == {file.name for file in (ROOT / "exporters/rolloutwatch_exporters/page/static").iterdir()}
