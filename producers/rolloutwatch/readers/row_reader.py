"""A file of rows as batches of samples, with an account of how it was read."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from rolloutwatch.files.base import Fields, place_prefix
from rolloutwatch.files.skimming import Skimmer
from rolloutwatch.frameworks.metric_tables import MetricTable
from rolloutwatch.readers.formats import Recognised, open_container, recognise
from rolloutwatch.readers.samples import Samples
from rolloutwatch.readers.selection import Selection
from rolloutwatch_core.formats.batch import Batch
from rolloutwatch_core.formats.batching import Batcher
from rolloutwatch_core.schema import coerce, limits
from rolloutwatch_core.schema.events import EVENTS_SUFFIX, JSON_PRODUCER, Configured, Entry, Origin, origin_of
from rolloutwatch_core.schema.inputs import Input
from rolloutwatch_core.schema.sample import Sample
from rolloutwatch_core.text.chat import Message, chat
from rolloutwatch_core.text.scanners import scan, with_flags

CHECKED_BYTES = 2**18
_ROWS_BETWEEN_PROGRESS = 256
_ROWS_BETWEEN_YIELDS = 4096
_NAMES_SHOWN = 40
_ROOM_FOR_A_PLACE = 40
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 256, 2**20
MISLAID = (ValueError, ArithmeticError, AttributeError, LookupError, RecursionError, TypeError)

_Line = tuple[int, Fields | str, str | None]
"""A row's number, its fields or why it has none, and the place of its transcript."""
_Fields = tuple[int, Fields, str | None, tuple[Fields, ...]]
"""The same, with the fields of its samples."""
_Talk = tuple[Sample, Fields, int, Fields]
"""A sample that may have a conversation, with its row, its index in that, and its fields."""


class RowReader:
    """Samples are numbered by their place in the file, so publishing it again, grown or not, counts each once."""

    def __init__(
        self, recognised: Recognised, run: str, selection: Selection, reject: Callable[[int, str], None]
    ) -> None:
        self._recognised, self._run, self._selection, self._reject = recognised, run, selection, reject
        self._format, self._mapping = recognised.format, recognised.mapping
        self.container = open_container(self._format.path)
        wanted = [key.partition(".")[0] for key in selection.fields.values()]
        if unread := self._format.unread_keys.difference(
            wanted, self._format.text_keys[-1:] * bool(selection.scanners)
        ):
            self.container.skimmer = Skimmer(self._mapping.columns, unread)
        self._samples = Batcher(recognised.identity, error_messages=selection.error_messages)
        self._events = Batcher(recognised.identity + EVENTS_SUFFIX)
        self._ahead: list[Batch] = []
        """All up to the last settings, which apply to the samples after them and so must keep their place."""
        self._numbered: Counter[str] = Counter()
        self._checksum = 0
        self._extras: set[str] = set()
        prefix = place_prefix(self._format.path).encode(errors="backslashreplace").decode()
        self._prefix = prefix if len(prefix) < limits.MAX_TRANSCRIPT_LENGTH - _ROOM_FOR_A_PLACE else None

    def batches(self, final: bool, progress: Callable[[int], None]) -> Iterator[Batch]:
        """One that is empty comes now and then, so that the caller can turn to other files."""
        unreported = unyielded = 0
        try:
            for chunk in self._chunks(final):
                self._add(chunk)
                unreported, unyielded = unreported + len(chunk), unyielded + len(chunk)
                if unreported >= _ROWS_BETWEEN_PROGRESS:
                    progress(self.container.bytes_read)
                    full, unreported = self._in_order(self._samples.take_full() + self._events.take_full()), 0
                    if full or unyielded >= _ROWS_BETWEEN_YIELDS:
                        unyielded = 0
                        yield from full or [Batch(self._run)]
        except Exception:
            yield from self._in_order(self._samples.take_all() + self._events.take_all())
            raise
        self._checksum = self._checksum_so_far() if not final and self.container.resumes else 0
        yield from self._in_order(self._samples.take_all() + self._events.take_all())

    def is_intact(self) -> bool:
        if self._checksum != self._checksum_so_far():
            return False
        if not (earlier := self._recognised).is_final:
            # A few rows can look like something that more of them prove not to be.
            now = recognise(self._format.path, self._selection.fields)
            self._recognised = earlier._replace(is_final=now.is_final)
            return now.verdict == earlier.verdict
        return True

    def bookmark(self) -> list[Any] | None:
        if self._format.has_memory or not self.container.resumes:
            return None
        recognised, container = self._recognised, self.container
        return [
            container.offset,
            container.line,
            self._checksum,
            self._numbered,
            self._mapping.keys,
            recognised.verdict,
        ]

    def resume(self, bookmark: list[Any]) -> None:
        offset, self.container.line, self._checksum, numbered, self._mapping.keys, verdict = bookmark
        self.container.offset = self.container.bytes_read = offset
        self._numbered = Counter(numbered)
        self._recognised = self._recognised._replace(is_final=False, verdict=verdict)

    def describe(self, facts: Input) -> None:
        kind, mapping = self._format, self._mapping
        facts.format, facts.origins = kind.name, self._origins()
        if isinstance(kind, Samples) and kind.is_home_made:
            facts.format = "a home-made log"
        keys = (*kind.table.values(), *mapping.keys.values(), *facts.origins.values())
        used = {*getattr(kind, "marks", ()), *kind.reads, *kind.text_keys, *self._extras, *keys}
        used = (used | {key.partition(".")[0] for key in keys}) - getattr(kind, "misfits", set())
        unused = [coerce.shorten(key) for key in mapping.columns if key and key not in used]
        facts.unused = unused[:_NAMES_SHOWN] if kind.holds_rollouts else []
        facts.notes = kind.remarks() if isinstance(kind, MetricTable) else [*kind.notes, *mapping.remarks()]

    def _origins(self) -> dict[str, str]:
        kind, mapping = self._format, self._mapping
        if isinstance(kind, MetricTable):
            return {field: coerce.shorten(key) for field, key in sorted(kind.found.items())}
        origins = {}
        for field in "reward", "step", "group":
            key = kind.table.get(field, field if field in kind.reads else "")
            origins[field] = kind.origins.get(field) or (key if key.partition(".")[0] in mapping.columns else "none")
        if origins["step"] == "none" and kind.layout.step is not None:
            origins["step"] = "the path"
        renamed = [(field, coerce.shorten(key)) for field, key in mapping.keys.items() if field != key]
        return origins | dict(renamed[:_NAMES_SHOWN])

    def _chunks(self, final: bool) -> Iterator[list[_Line]]:
        """Several rows where their size is known, and otherwise one. What was read before a failure comes first."""
        container, kind, chunk = self.container, self._format, list[_Line]()
        began = container.offset
        try:
            for number, row in container.rows(final=final):
                has_text = self._prefix and not isinstance(row, str) and kind.has_text(row)
                place = f"{self._prefix}{number}~{container.checksum(row):x}" if has_text else None  # type: ignore[arg-type]
                chunk.append((number, row, place))
                if len(chunk) >= _ROWS_AT_ONCE or not 0 < container.offset - began < _BYTES_AT_ONCE:
                    yield chunk
                    chunk, began = [], container.offset
        except Exception:
            yield chunk
            raise
        yield chunk

    def _add(self, chunk: list[_Line]) -> None:
        """Each stage takes all the rows in turn, which is a third faster than taking each row through all stages."""
        problems: list[tuple[int, str]] = []
        for entry, origin in self._entries(self._fields(chunk, problems), problems):
            if isinstance(entry, Sample):
                self._samples.add(entry, self._run, origin)
            else:
                self._events.add(entry, self._run, origin)
                self._events.seal_all()  # A batch each, so that they are numbered by their place too.
                if isinstance(entry, Configured):
                    self._ahead += self._samples.take_all() + self._events.take_all()
        for number, reason in sorted(problems):
            self._reject(number, reason)

    def _fields(self, chunk: list[_Line], problems: list[tuple[int, str]]) -> list[_Fields]:
        kind, see, found = self._format, self._mapping.see, []
        for number, row, place in chunk:
            if isinstance(row, str):
                problems.append((number, row))
                continue
            try:
                see(row)
                found.append((number, row, place, tuple(kind.samples(row))))
            except MISLAID as error:
                problems.append((number, self._reason(error)))
        return found

    def _entries(self, found: list[_Fields], problems: list[tuple[int, str]]) -> list[tuple[Entry, Origin | None]]:
        kind, entry_of, entries = self._format, self._mapping.entry, []
        step, split, talks = kind.layout.step, kind.layout.split, list[_Talk]()
        for number, row, place, samples in found:
            origin = origin_of(row) if "producer" in row and len(samples) == 1 and isinstance(kind, Samples) else None
            try:
                for index, fields in enumerate(samples):
                    entries.append((entry := entry_of(number, row, fields), origin))
                    if not isinstance(entry, Sample):
                        continue
                    entry.step, entry.split = step if entry.step is None else entry.step, entry.split or split
                    has_text = place and fields.get("transcript", place) is not None
                    if self._selection.scanners and (has_text or "_messages" in fields):
                        talks.append((entry, row, index, fields))
                    if entry.prompt_tokens == 0 == entry.response_tokens and kind.may_lack_usage and not entry.error:
                        entry.prompt_tokens = entry.response_tokens = None
                    if place and "transcript" not in fields and not entry.transcript:
                        entry.transcript = f"{place}.{index}" if index else place
                    if entry.extras and len(self._extras) < limits.MAX_EXTRAS_IN_SAMPLE:
                        self._extras.update(entry.extras)
            except MISLAID as error:
                problems.append((number, self._reason(error)))
        self._scan(talks)
        return entries

    def _scan(self, talks: list[_Talk]) -> None:
        conversations: list[list[Message]] = [[] for _ in talks]
        for messages, (_, row, index, fields) in zip(conversations, talks, strict=True):
            with suppress(*MISLAID):  # It then counts as not scanned.
                counted = fields.get("_messages")
                messages += chat(counted.messages if counted is not None else self._format.conversation(row, index))
        for (sample, *_), flags in zip(
            talks, scan(self._selection.scanners, conversations) if talks else (), strict=True
        ):
            sample.flags = with_flags(sample.flags, flags)

    def _reason(self, error: Exception) -> str:
        if isinstance(error, ValueError):
            return str(error)
        return f"not laid out as {self._format.name} rows are ({type(error).__name__})"

    def _in_order(self, batches: list[Batch]) -> list[Batch]:
        """Numbers them on from a bookmark, of which the batchers know nothing."""
        batches, self._ahead = self._ahead + batches, []
        for batch in batches:
            if not batch.producer.startswith(JSON_PRODUCER):
                batch.sequence = self._numbered[key := f"{batch.producer}/{batch.run}"]
                self._numbered[key] += batch.span
        return batches

    def _checksum_so_far(self) -> int:
        offset = self.container.offset
        with self._format.path.open("rb") as file:
            head = file.read(min(offset, CHECKED_BYTES))
            file.seek(max(offset - CHECKED_BYTES, len(head)))
            return zlib.crc32(file.read(offset - file.tell()), zlib.crc32(head))
