"""How the page shows what the checks conclude."""

import pytest
from playwright.sync_api import expect

from rolloutwatch_core.checks import CATALOGUE
from rolloutwatch_core.checks.findings import Diagnosis, Finding
from rolloutwatch_core.query.monitor import RunReport
from rolloutwatch_exporters.page.offline import offline_page
from tests.page.site import fragment, region, steps_of, tooltip_at


def finding(check, incident, severity="warning", steps=(10, 13), **fields):
    fields = {"split": "train", "source": None, "active": True, "message": f"The message of {check}."} | fields
    span = {"first_step": steps[0], "raised_at_step": steps[0], "last_step": steps[1]}
    return Finding(id=f"{incident}-{check}", incident=incident, check=check, severity=severity, **span, **fields)


@pytest.fixture
def report(site, tmp_path):
    """Writes a report of a run with these findings, and gives the address of the run."""
    site.add(steps_of("r", range(14)))

    def write(*findings, muted=()):
        file, diagnosis = tmp_path / "report.html", Diagnosis(list(findings), muted=list(muted))
        file.write_text(offline_page(site.monitor, [RunReport(site.monitor.view("r"), diagnosis)]), "utf-8")
        return file.as_uri() + fragment(run="r")

    return write


def test_an_incident_shows_once_with_its_cause_first_and_leads_to_the_runbook_with_no_server(page, report):
    address = report(
        finding("turn_limit", "a", explained_by="tool_errors", steps=(12, 13)),
        finding("truncation", "a", explained_by="tool_errors", steps=(11, 13), source="math"),
        finding("tool_errors", "a", "critical", source="code"),
        finding("reward_missing", "b", steps=(2, 3), active=False, abandoned=True),
        muted=["staleness in source code"],
    )
    page.goto(address)
    shown = page.locator(".finding:visible")
    expect(shown.get_by_role("heading")).to_have_text([CATALOGUE["tool_errors"].words.summary])
    shown.get_by_text("What followed").click()
    expect(shown.get_by_role("listitem")).to_contain_text(["of truncation", "of turn_limit"])
    expect(page.get_by_text("Muted in the configuration: staleness in source code")).to_be_visible()
    page.get_by_text("1 more incident").click()
    expect(shown.last).to_contain_text("abandoned attempt")

    shown.last.get_by_role("link", name="Runbook").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(CATALOGUE["reward_missing"].words.meaning)
    expect(page.locator(".runbook").get_by_text("unmatched_span")).to_be_visible()
    page.locator(".runbook").get_by_role("link", name="RolloutEmptyResponses").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(CATALOGUE["empty_responses"].words.meaning)

    page.goto(address + "&source=math&step=12")
    expect(shown.get_by_role("heading")).to_have_text([CATALOGUE["tool_errors"].words.summary])


def test_a_notice_stands_apart_and_colours_nothing(page, report):
    page.goto(report(finding("degeneration", "a", "info")))
    expect(page.locator(".title .badge")).to_have_text("Healthy")
    expect(page.locator(".finding:visible")).to_have_count(0)
    expect(tooltip_at(page, "Reward", "End").locator(".flag")).to_have_count(0)
    page.get_by_text("1 notice").click()
    expect(region(page, "Findings")).to_contain_text("The message of degeneration")
