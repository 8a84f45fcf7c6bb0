"""Bytes that are not text in the file's encoding are named by their line, and never merge two names."""

import gzip
import json

import pytest

from tests.support import read_paths

ROWS = [{"step": 0, "source": source, "reward": 1} for source in ["thé"] * 2 + ["plain"] * 2000 + ["café", "cafè"]]
TEXTS = {
    "a.csv": "step,source,reward\r\n" + "".join(f"0,{row['source']},1\r\n" for row in ROWS),
    "a.json": "[\n" + ",\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS) + "]",
    "a.jsonl": "\n" + "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS),
}


def read(path, data):
    path.write_bytes(data)
    monitor = read_paths(path)
    sources = {name for view in monitor.views() for step in view.steps for name in step.summary().sources}
    return sources, [f"line {one.line} is {one.reason}" if one.line else one.reason for one in monitor.rejections()]


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_with_accents_stay_apart(tmp_path, name, encoding):
    assert read(tmp_path / name, TEXTS[name].encode(encoding)) == ({"thé", "plain", "café", "cafè"}, [])


@pytest.mark.parametrize("name", [*TEXTS, "a.csv.gz"])
def test_a_windows_file_is_named_with_its_first_bad_line(tmp_path, name):
    data = TEXTS[name.removesuffix(".gz")].replace("thé", "plain").encode("cp1252")
    sources, reasons = read(tmp_path / name, gzip.compress(data) if name.endswith(".gz") else data)
    assert sources <= {"plain"}
    assert "line 2004 is not UTF-8" in reasons[0]


def test_half_a_surrogate_pair_in_utf_16_is_named_too(tmp_path):
    data = TEXTS["a.csv"].replace("cafè", "caf\ud800").encode("utf-16", "surrogatepass")
    assert "line 2005 is not UTF-16" in read(tmp_path / "a.csv", data)[1][0]
