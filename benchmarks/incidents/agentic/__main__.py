"""python -m benchmarks.incidents.agentic: the pages that these learners get, beside those of a z-score."""

import argparse
import sys
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.incidents import table
from benchmarks.incidents.agentic import z_score
from benchmarks.incidents.agentic.scenarios import LEARNER, SETS, entries_of
from benchmarks.incidents.folded import folded
from benchmarks.incidents.paging import pages_of

_REPORTED_SEEDS = 200
"""The checks were tuned on seeds below this one."""
_SOON = 5


def is_answered(faults, alarms):
    """Each fault got one alarm, in time and from a fitting check, and there was no other."""
    left = list(alarms)
    for onset, deadline, leads in faults:
        fitting = [(step, check) for step, check in left if onset <= step <= deadline and check in leads]
        if not fitting:
            return False
        left.remove(fitting[0])
    return not left


def judged(scenario, seed, options):
    cached = options.cache and options.cache / f"{scenario.name}@{seed}.msgpack"
    view, _ = folded(partial(entries_of, scenario, seed), cached)
    pages, findings = pages_of(view)
    plain = z_score.alarms(view) if options.baseline else []
    if scenario.faults:
        opened = [(page.step, page.finding.check) for page in pages if not page.is_escalation]
        is_repeated = any(later.is_escalation and later.step - one.step <= _SOON for one, later in pairwise(pages))
        is_right = is_answered(scenario.faults, opened) and not is_repeated
        counts = Counter(runs=1, right=is_right, alone=is_right and len(opened) == len(pages))
        counts["plain"] = is_answered(scenario.faults, plain)
    else:
        is_right = not pages
        counts = Counter([page.finding.severity for page in pages])
        counts.update(steps=len(view.history["train"]), plain_pages=len(plain))
        counts["notices"] = sum(one.severity == "info" and not one.explained_by for one in findings)
    if options.show > is_right:
        print(f"    {scenario.name}@{seed}:", *(f"{p.step} {p.finding.severity} {p.finding.check};" for p in pages))
        for one in findings:
            mark = " " if one.explained_by else "*"
            print(f"      {mark} {one.check}, {one.severity}, raised at {one.raised_at_step}: {one.message[:150]}")
    return counts, pages[:1]


def main():
    parser = argparse.ArgumentParser(description="Simulated learners that are shaped like agentic RL.")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--first-seed", type=int, default=_REPORTED_SEEDS, help="tune with seeds under the default")
    parser.add_argument("--runs", type=int, default=4, help="for each scenario")
    parser.add_argument("--only", default="", help="scenarios whose names contain this")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the runs")
    parser.add_argument("--no-baseline", dest="baseline", action="store_false", help="leave out the z-score")
    parser.add_argument("--show", action="count", default=0, help="print the findings of each miss; twice, of all runs")
    options = parser.parse_args()
    if not LEARNER.exists():
        sys.exit(f"This benchmark needs {LEARNER}.")
    for name in options.sets:
        print(f"\nThe {name} scenarios, simulated, with seeds from {options.first_seed}")
        table.heading("Failure", "Right pages", "Onset", "Dated, median", "Paged, median", "Deadline")
        total = Counter()
        for scenario in [one for one in SETS[name]() if options.only in one.name]:
            results = [judged(scenario, options.first_seed + run, options) for run in range(options.runs)]
            total += (counts := sum([counts for counts, _ in results], Counter()))
            if scenario.faults:
                firsts, fault = [page for _, pages in results for page in pages], scenario.faults[0]
                dated, paged = ([page.finding.first_step for page in firsts], [page.step for page in firsts])
                medians = [f"{median(steps):g}" if steps else "" for steps in (dated, paged)]
                table.row(scenario.name, f"{counts['right']}/{counts['runs']}", fault.onset, *medians, fault.deadline)
        print(
            f"Of {total['runs']} broken runs, {total['right']} got the right pages, and {total['alone']} of those no "
            f"later rise to critical. The z-score got {total['plain']} right.\n"
            f"In {total['steps']:,} healthy steps: {total['critical']} critical pages, {total['warning']} warnings and "
            f"{total['notices']} notices. The z-score paged {total['plain_pages']} times."
        )


if __name__ == "__main__":
    main()
