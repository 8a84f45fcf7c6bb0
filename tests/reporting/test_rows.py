import csv
import json
import math
import re

import pytest

import rolloutwatch as rw
from rolloutwatch_cli.csv_export import write_csv
from tests.feedback.libraries import LIBRARIES
from tests.feedback.support import healthy
from tests.support import command, read_paths, runs_of, write_jsonl


@pytest.fixture
def late_columns(tmp_path):
    """What appears only after the rows from which a library infers its types."""
    rows = [{"step": step, "stop_reason": "done"} for step in range(150)]
    last = {"step": 150, "attempt": "b", "reward": -0.25, "source": "math", "error": "E: x", "extras": {"format": 0.5}}
    return write_jsonl(tmp_path / "run/samples.jsonl", [*rows, last])


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_rows_share_their_keys_and_types_and_unknown_is_not_zero(late_columns):
    first, *_, last = rw.load_steps(late_columns)
    assert [(key, type(value)) for key, value in first.items()] == [(key, type(value)) for key, value in last.items()]
    assert math.isnan(first["reward/mean"])
    assert (first["error/E/count"], last["stop_reason/done/ratio"], last["reward/mean"]) == (0, 0, -0.25)
    assert [row["source"] for row in rw.load_steps(late_columns, by_source=True)[-2:]] == ["", "math"]


def test_rows_by_source_leave_no_sample_out(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", healthy(0, 3, source="math") + healthy(0, 2))
    assert {row["source"]: row["samples"] for row in rw.load_steps(path, by_source=True)} == {"": 2, "math": 3}


def test_without_paths_it_reads_the_local_log(log_dir):
    rw.emit(*healthy(0), *healthy(1, 4, run="second"))
    assert [(row["run"], row["samples"]) for row in rw.load_steps()] == [("run", 32), ("second", 4)]
    assert len(rw.load_steps(run="second")) == 1
    with pytest.raises(LookupError, match=r"there are \['run', 'second'\]"):
        rw.load_steps(run="third")


def test_what_cannot_be_read_is_named(late_columns, tmp_path, caplog):
    with pytest.raises(LookupError, match=r"absent\.jsonl: no such file"):
        rw.load_steps(tmp_path / "absent.jsonl")
    late_columns.write_text(late_columns.read_text() + "{torn\n")
    assert len(rw.load_steps(late_columns)) == 151
    assert "samples.jsonl:152" in caplog.text


def test_no_cell_or_heading_is_a_formula_and_negative_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "a\r=1", "a;=1", 'a;"=1', "\uff1d1"]
    fields = ("run", "attempt", "split", "stop_reason")
    rows = [dict.fromkeys(fields, name) | {"reward": -1.5, "extras": {name: -2}} for name in names]
    write_csv(tmp_path / "steps.csv", list(runs_of(read_paths(write_jsonl(tmp_path / "a.jsonl", rows))).values()))
    table = read_csv(tmp_path / "steps.csv")
    assert [row["reward/mean"] for row in table] == ["-1.5"] * len(names)
    assert "'=1+1" in [row["run"] for row in table]
    for text in [*table[0], *(row[field] for row in table for field in fields[:3])]:
        assert not re.search(r'(^|[;\r\n\t])[\s"]*[-+=@\uff1d]', text)


def test_the_command_writes_csv_that_is_not_read_back_as_samples(late_columns):
    export = late_columns.with_name("steps.csv")
    result = command("report", late_columns.parent, "--json", "--csv", export)
    assert len(json.loads(result.stdout)["runs"][0]["steps"]) == 151
    assert [row["reward/mean"] for row in read_csv(export)[-2:]] == ["", "-0.25"]
    assert sum(row["samples"] for row in rw.load_steps(late_columns.parent)) == 151


@pytest.mark.parametrize(("target", "complaint"), [("samples.jsonl", "would overwrite"), ("no/a.csv", "cannot write")])
def test_a_wrong_target_is_refused(late_columns, target, complaint):
    before = late_columns.read_text()
    result = command("report", late_columns, "--csv", late_columns.parent / target)
    assert (result.returncode, late_columns.read_text()) == (2, before)
    assert complaint in result.stderr


@pytest.mark.slow
def test_pandas_and_polars_take_the_rows_as_they_are(late_columns):
    code = """
import sys, pandas, polars, rolloutwatch as rw
rows = rw.load_steps(sys.argv[1])
for frame in pandas.DataFrame(rows), polars.DataFrame(rows).fill_nan(None):
    print(len(frame), frame["reward/mean"].mean(), frame["error/E/count"].sum(), frame["attempt"][150])
"""
    assert LIBRARIES.run("-c", code, late_columns).stdout.splitlines() == ["151 -0.25 1 b"] * 2
