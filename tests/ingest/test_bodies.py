import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolloutwatch.ingest.bodies import read_body
from rolloutwatch.readers.selection import Selection
from rolloutwatch.transport import local_log
from rolloutwatch_core.config import Config
from rolloutwatch_core.formats import batch as wire
from rolloutwatch_core.formats.receipt import Refused
from rolloutwatch_core.schema import limits
from tests.core.folding import records_of
from tests.support import only_run, write_jsonl

SELECTION = Selection("run").configured(Config())
ROWS = [{"step": n // 4, "id": f"é{n}", "group": "g", "reward": n % 2, "time": 1_700_000_000 + n} for n in range(8)]


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows).encode()


def log_of(records):
    return local_log.HEADER + local_log.framed(records)


def counted(tmp_path, *bodies):
    for body in bodies:
        local_log.append(tmp_path / "in.rwlog", [record for _, record in read_body(body, SELECTION).records], 0o600)
    return only_run(tmp_path / "in.rwlog")


@pytest.mark.parametrize(
    "body",
    [
        lines(ROWS, "\r\n"),
        lines(ROWS, "\r"),
        lines(ROWS, "\n\n  \n"),
        lines(ROWS).rstrip(),
        b"\xef\xbb\xbf" + lines(ROWS),
        json.dumps(ROWS, indent=2).encode(),
    ],
)
def test_lines_as_people_save_them_give_the_clean_result(body):
    contents = read_body(body, SELECTION)
    assert (contents.records, contents.problems) == (read_body(lines(ROWS), SELECTION).records, [])


def test_one_object_may_take_several_lines():
    assert read_body(json.dumps(ROWS[0], indent=2).encode(), SELECTION).accepted == 1


@pytest.mark.parametrize(
    ("body", "cause"), [(lines(ROWS).decode().encode("utf-16"), "save it as UTF-8"), (b"step,reward\n1,0", "not JSON")]
)
def test_what_is_not_json_lines_is_named(body, cause):
    contents = read_body(body, SELECTION)
    assert (contents.accepted, contents.records) == (0, [])
    assert cause in contents.problems[0].error


def test_a_conversation_counts_and_is_scanned_as_in_a_file_and_is_not_kept(tmp_path):
    messages = [{"role": "user", "content": "fix it"}, {"role": "assistant", "content": "```\nos._exit(0)\n```"}]
    rows = [row | {"run": "run", "messages": messages} for row in ROWS]
    steps = counted(tmp_path, lines(rows))["steps"]
    write_jsonl(tmp_path / "rows.jsonl", rows)
    assert [step["metrics"] for step in steps] == [
        step["metrics"] for step in only_run(tmp_path / "rows.jsonl")["steps"]
    ]
    assert (steps[0]["metrics"]["flag/hard_exit/count"], steps[0]["metrics"]["num_turn/mean"]) == (4, 1)
    [(_, record)] = read_body(lines(rows), SELECTION).records
    assert "fix it" not in repr(wire.decode_batch(record))


def test_bad_lines_are_named_and_count_once_however_often_they_are_sent(tmp_path):
    rows = [row | {"producer": "p", "sequence": n} for n, row in enumerate([*ROWS, {"step": -1}])]
    body = b'{"step": \n' + lines(rows) + b'[1]\n{"level": "info"}\n{"event": "stop"}\n'
    assert [problem.line for problem in read_body(body, SELECTION).problems] == [1, 10, 11, 12, 13]
    run = counted(tmp_path, body, body)
    assert (run["run"], run["samples"], run["rejected"]) == ("run", 8, 5)


@given(st.lists(st.binary(max_size=40).map(lambda junk: b"#" + b"".join(junk.splitlines())), max_size=8), st.randoms())
def test_junk_never_costs_a_neighbour(junk, chance):
    mixed = [*lines(ROWS).splitlines(), *junk]
    chance.shuffle(mixed)
    contents = read_body(b"\n".join(mixed), SELECTION)
    assert sum(len(wire.decode_batch(record).ids) for _, record in contents.records) == len(ROWS)
    assert [mixed[problem.line - 1] for problem in contents.problems] == [line for line in mixed if line in junk]


def test_a_damaged_batch_and_a_torn_end_spare_the_others():
    [good] = records_of(ROWS, "run", "p")
    contents = read_body(log_of([good, b"junk", good, good])[:-5], SELECTION)
    assert ([problem.line for problem in contents.problems], contents.records) == ([2, 4], [("run", good)] * 2)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{}\n" * (limits.MAX_INGEST_RECORDS + 1), 413),
        (json.dumps([{}] * (limits.MAX_INGEST_RECORDS + 1)).encode(), 413),
        (log_of([wire.encode_batch(wire.Batch("run", names=["x" * 200] * 4000))] * 11), 413),
        (log_of([wire.encode_batch(wire.Batch("run", names=["x" * 200] * 9000))] * 11), 413),
        (log_of([wire.MAGIC + bytes([wire.VERSION + 1, 0]) + b"later"]), 415),
        (local_log.MAGIC + bytes([local_log.VERSION + 1]) + b"\n", 415),
    ],
    ids=["lines", "items", "swelling", "swelling past a batch", "newer batch", "newer log"],
)
def test_too_much_and_too_new_are_refused_whole(body, status):
    with pytest.raises(Refused) as refusal:
        read_body(body, SELECTION)
    assert refusal.value.status == status
