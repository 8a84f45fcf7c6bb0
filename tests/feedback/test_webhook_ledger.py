"""What is news, given findings and a clock."""

from types import SimpleNamespace

import pytest

from rolloutwatch_core.checks.findings import Diagnosis, Finding
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.monitor import RunReport
from rolloutwatch_exporters.webhook.ledger import Ledger
from rolloutwatch_exporters.webhook.memory import State

NOW = 1_800_000_000
HOUR = 3600


def finding(incident="a", check="reward_missing", at=3, **fields):
    usual = {"id": f"{incident} {check}", "severity": "warning", "split": "train", "source": None, "message": "…"}
    steps = {"first_step": at, "raised_at_step": at, "last_step": at + 1, "active": True}
    return Finding(incident=incident, check=check, **usual | steps | fields)


class Watcher:
    """One run, which is heard from at each look while `is_heard`. Steps up to `step` came before the first."""

    def __init__(
        self, *at_start, state=None, step=4, now=NOW, quiet=0, finished=False, is_there=True, from_files=False
    ):
        self.now, self.step, self.ids, self.is_there = now, step, [], is_there
        self.is_heard, self.time = not (quiet or finished), None
        self.run = SimpleNamespace(last_arrival=now - quiet, finished=finished)
        self.arrivals = dict.fromkeys(range(step + 1), now - quiet)
        self.ledger = Ledger(
            Config(), state or State(), lambda _, step: self.arrivals.get(step, self.now), from_files=from_files
        )
        self.at_start = self.sees(*at_start)

    def sees(self, *findings, seconds=1, **options):
        events = []
        for _ in range(seconds):
            self.now += 1
            self.run.last_arrival = self.now if self.is_heard else self.run.last_arrival
            steps = [SimpleNamespace(step=step, time=self.time) for step in range(self.step + 1)]
            view = SimpleNamespace(name="run", state=self.run, timelines={"train": steps})
            reports = [RunReport(view, Diagnosis(list(findings)))] * self.is_there
            for notice in self.ledger.news(reports, self.now, **options):
                self.ids.append(notice.id)
                events.append(notice.ending or notice.event)
        return events


def test_an_incident_opens_escalates_and_ends_once_each_under_its_id():
    watcher = Watcher()
    assert watcher.sees(finding(), seconds=9) == ["opened"]
    assert watcher.sees(finding(severity="critical", first_step=2), seconds=9) == ["escalated"]
    assert watcher.sees(finding(severity="critical", active=False), seconds=9) == ["recovered"]
    assert set(watcher.ids) == {"a"}


def test_a_change_of_lead_is_no_news():
    watcher, effect = Watcher(), finding(explained_by="rollout_errors")
    watcher.sees(finding())
    assert watcher.sees(finding(check="rollout_errors"), effect, seconds=60) == []
    assert watcher.sees(finding(check="rollout_errors", active=False), effect, seconds=60) == ["recovered"]


def test_every_incident_is_posted_although_the_list_keeps_only_the_latest():
    watcher, listed = Watcher(), []
    for number in range(1, 60):
        watcher.step = 100 * number + 1
        assert watcher.sees(*listed, finding(str(number), at=100 * number)) == ["opened"]
        listed = [*listed[-19:], finding(str(number), at=100 * number, active=False)]
        assert watcher.sees(*listed) == ["recovered"]
    assert len(set(watcher.ids)) == 59
    assert len(watcher.ledger.state.runs["run"].entries) == 40


def test_a_relapse_is_told_once_without_a_page_and_then_ends_only_when_no_other_can_follow():
    watcher, events = Watcher(), []
    for watcher.step in range(10, 80, 10):
        events += watcher.sees(finding(last_step=watcher.step), seconds=5)
        events += watcher.sees(finding(last_step=watcher.step, active=False), seconds=500)
    assert events == ["opened", "recovered", "reopened"]
    watcher.step = 101
    assert watcher.sees(finding(last_step=70, active=False)) == ["recovered"]


def test_a_relapse_that_is_worse_pages():
    watcher = Watcher()
    watcher.sees(finding()), watcher.sees(finding(active=False))
    assert watcher.sees(finding(severity="critical"), seconds=9) == ["escalated"]
    watcher.step = 99
    assert watcher.sees(finding(severity="critical", active=False)) == ["recovered"]


def test_an_incident_whose_id_moves_keeps_the_one_that_was_posted():
    watcher = Watcher()
    watcher.sees(finding())
    assert watcher.sees(finding("b", source="math"), seconds=60) == []
    assert watcher.sees(finding("b", source="math", active=False), seconds=60) == ["recovered"]
    assert watcher.ids == ["a", "a"]


def test_incidents_that_merge_escalate_once_and_are_both_closed_when_the_whole_ends():
    watcher, merged = Watcher(), finding(id="b reward_missing", split="val", explained_by="reward_missing")
    assert watcher.sees(finding(), finding("b", split="val")) == ["opened", "opened"]
    assert watcher.sees(finding(severity="critical"), merged, seconds=60) == ["escalated"]
    assert watcher.sees(finding(severity="critical", active=False), merged) == ["recovered", "recovered"]
    assert watcher.ids[-2:] == ["a", "b"]


def test_an_incident_that_came_and_went_between_looks_is_posted():
    assert Watcher().sees(finding(at=5, active=False), seconds=3) == ["opened", "recovered"]


def test_abandoned_steps_are_not_called_recovered():
    watcher = Watcher()
    watcher.sees(finding())
    assert watcher.sees(finding(active=False, abandoned=True)) == ["withdrawn"]


def test_with_no_memory_what_is_open_in_a_live_run_is_posted_and_what_has_ended_is_not():
    watcher = Watcher(finding("b", at=20), step=21, quiet=60)
    found_later = finding(active=False)
    assert watcher.at_start + watcher.sees(found_later, finding("b", at=20), seconds=9) == ["opened"]
    assert watcher.sees(found_later, finding("b", at=20, active=False)) == ["recovered"]
    assert watcher.sees(finding(last_step=22), finding("b", at=20, active=False)) == ["opened"]


@pytest.mark.parametrize("run", [{"quiet": 2 * HOUR}, {"finished": True}])
def test_with_no_memory_a_run_that_is_not_live_pages_only_if_it_goes_on(run):
    watcher = Watcher(finding(), **run)
    assert watcher.at_start + watcher.sees(finding(), seconds=60) == []
    watcher.is_heard, watcher.run.finished = True, False
    assert watcher.sees(finding(), seconds=9) == ["opened"]


def test_the_memory_brings_out_what_happened_while_down():
    before = Watcher()
    before.sees(finding())
    meanwhile = finding("b", "truncation", at=10, active=False), finding("c", "tool_errors", at=20)
    after = Watcher(
        finding(active=False), *meanwhile, state=before.ledger.state, step=21, now=NOW + 5 * HOUR, quiet=HOUR
    )
    assert (after.ids, after.at_start) == (["a", "b", "b", "c"], ["recovered", "opened", "recovered", "opened"])


def test_a_run_that_began_broke_and_finished_while_down_is_posted():
    before = Watcher(is_there=False)
    after = Watcher(finding(), state=before.ledger.state, now=NOW + 2 * HOUR, quiet=HOUR, finished=True)
    assert after.at_start == ["opened", "run_over"]


def test_what_other_checks_find_in_steps_that_were_watched_is_history():
    before = Watcher()
    before.now += 2 * HOUR
    before.sees()
    after = Watcher(state=before.ledger.state, now=before.now)
    after.arrivals[4] = NOW + HOUR
    assert after.sees(finding(active=False), seconds=9) == []


@pytest.mark.parametrize(("from_files", "time"), [(True, None), (True, NOW - 9 * HOUR), (False, NOW - 9 * HOUR)])
def test_a_run_that_is_copied_in_pages_only_if_it_goes_on(from_files, time):
    watcher = Watcher(is_there=False, step=30, from_files=from_files)
    watcher.is_there, watcher.time, listed = True, time, (finding(active=False), finding("b", at=29))
    assert watcher.sees(*listed, seconds=3) == []
    watcher.is_heard = False
    assert watcher.sees(*listed, seconds=60) == []
    watcher.is_heard = True
    assert watcher.sees(*listed, seconds=9) == ["opened"]


def test_a_dump_that_fails_in_its_first_step_and_never_grows_is_no_copy():
    watcher = Watcher(is_there=False, step=0, from_files=True, quiet=1)
    watcher.is_there = True
    assert watcher.sees(finding(at=0), seconds=9) == ["opened"]


def test_a_run_that_is_briefly_away_is_not_posted_again_and_one_that_is_gone_is_closed():
    watcher = Watcher()
    watcher.sees(finding())
    for watcher.is_there in False, True:
        assert watcher.sees(finding(), seconds=300) == []
    watcher.is_there = False
    assert watcher.sees(seconds=700) == ["run_over"]
    assert watcher.ledger.state.runs == {}


def test_a_run_that_was_wiped_and_fails_again_pages_again():
    watcher = Watcher()
    assert watcher.sees(finding()) == ["opened"]
    watcher.step = 0
    assert watcher.sees(seconds=30) == ["withdrawn"]
    watcher.step = 4
    assert watcher.sees(finding()) == ["opened"]


def test_nothing_is_withdrawn_while_history_is_still_being_judged():
    watcher = Watcher(finding())
    assert watcher.sees(seconds=60, is_catching_up=True) == []
    assert watcher.sees(seconds=60) == ["withdrawn"]


def test_notices_stay_silent():
    for watcher in Watcher(), Watcher(finding(severity="info")):
        assert watcher.sees(finding(severity="info"), seconds=9) == []
        assert watcher.sees(finding(severity="info", active=False)) == []


def test_a_provisional_incident_does_not_flap():
    watcher, unsure = Watcher(), finding(provisional=True)
    assert watcher.sees(unsure, seconds=2) + watcher.sees() + watcher.sees(unsure, seconds=2) == []
    assert watcher.sees(unsure, seconds=2) == ["opened"]
    assert watcher.sees(seconds=15) + watcher.sees(unsure) + watcher.sees(seconds=15) == []
    slow_flapping = [event for _ in range(50) for event in watcher.sees(seconds=60) + watcher.sees(unsure, seconds=60)]
    assert slow_flapping == ["withdrawn", "reopened"]
    assert len(set(watcher.ids)) == 1


def test_the_incident_of_a_finished_run_ends_when_its_alert_would():
    watcher = Watcher()
    watcher.sees()
    watcher.is_heard, watcher.run.finished = False, True
    assert watcher.sees(finding(), seconds=899) == ["opened"]
    assert watcher.sees(finding(), seconds=100) == ["run_over"]
