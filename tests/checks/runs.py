"""Small runs, written as the JSON that a trainer would send and put through the real fold."""

from rolloutwatch_core.config import parse_config
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_core.schema.events import parse_entry
from rolloutwatch_core.state.attribution import Arrival
from rolloutwatch_core.state.partition import Partition

START = 1_800_000_000.0
CRASH = {"error": "TypeError: bad operand", "reward": 0.0}


def step(number, size=256, *, share=0.0, bad=None, group_size=4, **fields):
    """Samples with rewards that vary in every group. An evenly spread `share` of them also has the fields `bad`.

    A field may be a function of the sample's place in the step.
    """
    samples = []
    for place in range(size):
        sample = {
            "step": number,
            "id": f"{number}-{place}",
            "group": place // group_size,
            "reward": place % 2,
            **fields,
        }
        if int((place + 1) * share + 1e-9) > int(place * share + 1e-9):
            sample |= bad
        samples.append({key: value(place) if callable(value) else value for key, value in sample.items()})
    return samples


def steps(numbers, size=256, **options):
    return [sample for number in numbers for sample in step(number, size, **options)]


class Run:
    def __init__(self, entries=(), config="", name="run"):
        self.name = name
        self.monitor = Monitor(parse_config(config))
        self.partition = Partition(self.monitor.config.fold)
        self.send(entries)

    def send(self, entries, arrival=START):
        batches = batches_of(map(parse_entry, entries), self.name)
        self.partition.add([Arrival(batch, arrival) for batch in batches])
        self.monitor.apply("0", [(change.key, change.value) for change in self.partition.take_changes()])
        return self

    def diagnosis(self, now=None):
        return self.monitor.judge(self.monitor.view(self.name), now).diagnosis

    def live(self, now=START):
        return self.diagnosis(now).findings


def report(entries, config=""):
    return Run(entries, config).diagnosis().findings


def pages(findings):
    """The leads that are more than notices."""
    leads = [finding for finding in findings if not finding.explained_by and finding.reaches("warning")]
    return [(lead.check, lead.severity, lead.source) for lead in leads]


def steps_of(finding):
    return finding.first_step, finding.raised_at_step, finding.last_step
