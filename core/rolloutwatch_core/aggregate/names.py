"""Caps on how many distinct names a run may use."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rolloutwatch_core.aggregate.bins import Bins
from rolloutwatch_core.aggregate.columns import Array, Columns, Label
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.sample import TABLE


class Names:
    """The names that one run has used, by kind. The first keep theirs for good; the rest become `other`."""

    def __init__(self, known: dict[str, set[str]] | None = None) -> None:
        self.known = {kind: (known or {}).get(kind, set()) for kind in limits.MAX_NAMES}
        self.refused: Counter[str] = Counter()
        """How many names became `other`, by kind. Whoever reports them clears it."""
        self._bytes = {kind: len("".join(names).encode()) for kind, names in self.known.items()}

    def __len__(self) -> int:
        return sum(map(len, self.known.values()))

    def admit(self, kind: str, names: Iterable[str]) -> list[str]:
        known = self.known[kind]
        return [name if name in known or not name else self._admit_new(kind, name) for name in names]

    def _admit_new(self, kind: str, name: str) -> str:
        """Their bytes are capped too, so that all of a run's names fit one record whatever their alphabet."""
        cap, size = limits.MAX_NAMES[kind], self._bytes[kind] + len(name.encode())
        if len(self.known[kind]) >= cap or size > cap * limits.MAX_NAME_LENGTH:
            self.refused[kind] += 1
            return limits.OTHER
        self.known[kind].add(name)
        self._bytes[kind] = size
        return name


def cap_names(columns: Columns, runs: Array, names: Sequence[Names]) -> None:
    """`runs` has the index in `names` of each sample's run."""
    for kind in limits.MAX_NAMES.keys() & columns.labels.keys():
        columns.labels[kind] = _admitted(columns.labels[kind], kind, runs, names)
    for field, entries in columns.entries.items():
        if kind := TABLE[field].names:
            given = entries.names
            entries.names = _admitted(given, kind, runs[entries.rows], names)
            if entries.names is not given and field != "extras":  # Extras under `other` are averaged, not summed.
                columns.entries[field] = entries.combined()


def _admitted(label: Label, kind: str, runs: Array, names: Sequence[Names]) -> Label:
    if all(name in own.known[kind] for name in label.names if name for own in names):
        return label
    uses = Bins(runs, label.codes)
    order = (firsts := uses.firsts()).argsort()
    given, owners = label.at(firsts[order]), runs[firsts[order]].tolist()
    admitted = [names[run].admit(kind, [name])[0] for run, name in zip(owners, given, strict=True)]
    return label if admitted == given else Label.interned(admitted, order.argsort()[uses.index])
