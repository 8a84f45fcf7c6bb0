"""`report --html`."""

import pytest
from playwright.sync_api import expect

from tests.page.site import fragment, region, steps_of, tile, tooltip_at
from tests.support import command, write_jsonl


def test_the_file_holds_every_view_and_asks_for_nothing(page, tmp_path):
    rows = [
        *steps_of("a", range(130)),
        *steps_of("a", range(130, 133), reward=None, reward_status="grader_timeout"),
        *steps_of("a", [5, 7], source="rare", reward=0.125, size=2),
        *steps_of("a", [0, 50], split="val", reward=0.75),
        *steps_of("b", range(4)),
    ]
    file, requests = tmp_path / "report.html", []
    result = command("report", write_jsonl(tmp_path / "s.jsonl", rows), "--html", file, "--fail-on", "critical")
    assert result.returncode == 1, result.stderr
    page.on("request", lambda request: requests.append(request.url))

    page.goto(file.as_uri())
    page.get_by_role("link", name="a", exact=True).click()
    page.get_by_role("link", name="See the rollouts").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Step 132")
    expect(region(page, "Missing rewards by cause")).to_contain_text("grader_timeout 16 100%")
    page.goto(file.as_uri() + fragment(run="a", source="rare"))
    expect(tooltip_at(page, "Reward", "End")).to_contain_text("Step 7 2 samplesmean 0.125")
    page.goto(file.as_uri() + fragment(run="a", split="val", step=50))
    expect(tile(page, "Mean reward")).to_have_text("0.750")
    page.goto(file.as_uri() + fragment(run="a", compare="b"))
    expect(region(page, "Reward").locator(".legend li")).to_have_text(["a", "b"])
    page.goto(file.as_uri() + fragment(run="c"))
    expect(page.get_by_text("This report does not hold it")).to_be_visible()
    assert {url.partition("#")[0] for url in requests} == {file.as_uri()}


@pytest.mark.slow
def test_real_files_of_one_step_show_that_step(page, shared, tmp_path):
    file = tmp_path / "report.html"
    assert command("report", shared / "data", "--html", file).returncode == 0
    for run, samples, reward, raised in [
        ("mostly-errors", "100", "0.059", "98%"),
        ("telecom", "12", "0.500", "0%"),
        ("gsm8k", "128", "0.016", "0%"),
    ]:
        page.goto(file.as_uri() + fragment(run=run))
        for label, value in {"Samples": samples, "Mean reward": reward, "Errors": raised}.items():
            expect(tile(page, label)).to_have_text(value)
        expect(page.locator("step-chart")).to_have_count(0)
    expect(tile(page, "Median turns")).to_have_count(0)  # gsm8k's file has no turns, and a default is not data.


@pytest.mark.parametrize(("target", "words"), [("s.jsonl", "would overwrite"), ("absent/r.html", "cannot write")])
def test_a_bad_target_is_named_and_the_input_is_kept(tmp_path, target, words):
    samples = write_jsonl(tmp_path / "s.jsonl", steps_of("a", [0]))
    before = samples.read_bytes()
    result = command("report", samples, "--html", tmp_path / target)
    assert (result.returncode, samples.read_bytes()) == (2, before)
    assert words in result.stderr
