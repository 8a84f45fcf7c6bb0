"""Leaving long values undecoded changes nothing that is read."""

import json

from rolloutwatch.frameworks.verl.outputs import task_in
from rolloutwatch.readers.file_reader import FileReader
from rolloutwatch.readers.selection import Selection
from tests.readers.dumps import figures, read_with
from tests.support import runs_of, write_jsonl

ROW = {"input": 'é "2+2"\n', "output": "4", "gts": "4", "score": 1.0, "step": 0}


def test_rows_that_differ_from_the_first_are_read_in_full(tmp_path):
    changes = [{}, {"input": "\ud800"}, {"input": None}, {"more": 3}, {"score": float("nan")}, {"output": None}] * 20
    path = write_jsonl(tmp_path / "0.jsonl", rows := [ROW | change for change in changes])
    path.write_text(path.read_text() + json.dumps(ROW)[:30] + "\n")
    rejections = []
    [batch] = FileReader(path, rejections.append, Selection()).batches(final=True)
    assert batch.added.columns["task"].texts == [task_in(row["input"], "4") for row in rows if row["input"]]
    assert [rejection.line for rejection in rejections] == [121]
    [run] = runs_of(read_with(path)).values()
    assert figures(run, "samples", "reward/missing/count", "extra/more/count") == (120, 20, 20)


def test_a_key_that_is_mapped_is_decoded(tmp_path):
    [run] = runs_of(read_with(write_jsonl(tmp_path / "0.jsonl", [ROW]), fields={"turns": "output"})).values()
    assert figures(run, "num_turn/max") == (4,)
