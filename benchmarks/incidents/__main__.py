"""python -m benchmarks.incidents [incidents] [look-alikes] [healthy] [speed]"""

import argparse
from collections import Counter
from statistics import median

from benchmarks.incidents import speed, table, trials
from benchmarks.incidents.scenarios import INCIDENTS, LOOK_ALIKES

_REPORTED_SEEDS = 3000
"""The rules were tuned on seeds below this one."""
_RUN_STEPS = 1000
_FAILURES = ("independent", "groups")
_TARGETS = {"reward_missing": 1, "rollout_errors": 1, "empty_responses": 1, "no_learning_signal": 8}
_OTHER_TARGET = 3


def incidents(options):
    for size in options.sizes:
        print(f"\nIncidents at {size:,} samples a step, lasting {trials.HORIZONS[size]} steps")
        table.heading(
            "Check", "Named", "Delay, median / worst", "In time", "One source named", "Extra pages", "Plain rule"
        )
        for check in options.checks:
            scenarios = [scenario for scenario in INCIDENTS if scenario.check == check]
            results = [trials.incident(one, size, seed) for one in scenarios for seed in _seeds(options, size)]
            general = [result for result in results if not result.one_source]
            delays = [result.delay for result in general if result.delay]
            target = _TARGETS.get(check, _OTHER_TARGET)
            by_steps = check not in trials.CLOCK_CHECKS
            has_target = by_steps and (size >= 256 or target == 1)
            plain = [result.plain_delay for result in results if result.plain_delay]
            table.row(
                f"`{check}`",
                f"{len(delays)}/{len(general)}",
                f"{median(delays):g} / {max(delays)}" if delays and by_steps else "",
                f"{sum(delay <= target for delay in delays)}/{len(general)}" if has_target else "",
                _part([result.delay for result in results if result.one_source]),
                sum(len(result.false_alarms) for result in results),
                f"{len(plain)}/{len(results)}" + (f", delay {median(plain):g}" if plain and by_steps else ""),
            )
            _explain(options, results)


def look_alikes(options):
    print("\nHealthy look-alikes: runs with any page, and in brackets runs in which the check's plain rule fires")
    table.heading("Check", "Look-alike", *[f"{size:,} a step" for size in options.sizes])
    for scenario in [one for one in LOOK_ALIKES if one.check in options.checks]:
        by_size = [
            [trials.look_alike(scenario, size, seed) for seed in _seeds(options, size)] for size in options.sizes
        ]
        cells = [
            f"{_part([one.false_alarms for one in results])} "
            f"({sum(one.plain_false_alarms[scenario.check] > 0 for one in results)})"
            for results in by_size
        ]
        table.row(f"`{scenario.check}`", scenario.name, *cells)
        _explain(options, [result for results in by_size for result in results])


def healthy(options):
    runs = options.healthy_steps // _RUN_STEPS
    print(f"\nFalse alarms in {runs} healthy runs of {_RUN_STEPS:,} steps")
    table.heading("Samples a step", "Failures", "Critical", "Warnings", "By check", "Plain rules")
    for whole_groups in [kind == "groups" for kind in options.failures]:
        for size in [size for size in options.sizes if size <= 256]:
            results = [trials.healthy(size, _RUN_STEPS, options.first_seed + run, whole_groups) for run in range(runs)]
            alarms = [finding for result in results for finding in result.false_alarms]
            severities, checks = Counter(one.severity for one in alarms), Counter(one.check for one in alarms)
            table.row(
                size,
                "whole groups" if whole_groups else "independent",
                severities["critical"],
                severities["warning"],
                ", ".join(f"`{check}` {count}" for check, count in checks.most_common()),
                f"{sum(sum(result.plain_false_alarms.values()) for result in results):,}",
            )
            _explain(options, results)


def costs(options):
    print("\nCPU time and memory of the checks")
    table.heading("Case", "Cost")
    for sources in (1, 3, 8):
        seconds, memory = speed.scrape(sources)
        cost = f"{median(seconds):.2f} s a scrape, {max(seconds):.2f} s at worst; {memory / 1e6:.0f} MB"
        table.row(f"200 live runs of 1,000 steps of 256; sources: {sources}", cost)
    for steps, size, sources in ((10_000, 256, 3), (options.healthy_steps, 8, 1)):
        cold, warm, late = speed.history(steps, size, sources)
        cost = f"{cold:.1f} s cold, {warm * 1000:.1f} ms warm, {late * 1000:.0f} ms after a late sample"
        table.row(f"One run of {steps:,} steps of {size}; sources: {sources}", cost)


def _seeds(options, size):
    return range(options.first_seed, options.first_seed + (options.runs if size < 8192 else max(options.runs // 3, 1)))


def _part(values):
    return f"{sum(map(bool, values))}/{len(values)}" if values else ""


def _explain(options, results):
    for finding in [finding for result in results for finding in result.false_alarms][: options.show]:
        print(f"    {finding.check}, {finding.severity}, raised at {finding.raised_at_step}: {finding.message}")


def main():
    parts = {"incidents": incidents, "look-alikes": look_alikes, "healthy": healthy, "speed": costs}
    checks = list(dict.fromkeys(scenario.check for scenario in INCIDENTS))
    parser = argparse.ArgumentParser(description="The incident benchmark. All of its runs are simulated.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--first-seed", type=int, default=_REPORTED_SEEDS, help="tune with seeds under the default")
    parser.add_argument("--runs", type=int, default=12, help="for each scenario and size; a third as many at 8,192")
    parser.add_argument("--healthy-steps", type=int, default=100_000)
    parser.add_argument("--failures", nargs="+", choices=_FAILURES, default=_FAILURES, help="in the healthy runs")
    parser.add_argument("--sizes", type=int, nargs="+", choices=trials.SIZES, default=trials.SIZES)
    parser.add_argument("--checks", nargs="+", choices=checks, default=checks, metavar="CHECK")
    parser.add_argument("--show", type=int, default=0, metavar="N", help="print up to N false alarms under each row")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    print(f"Simulated runs, with seeds from {options.first_seed}.")
    for part in options.parts or parts:
        parts[part](options)


if __name__ == "__main__":
    main()
