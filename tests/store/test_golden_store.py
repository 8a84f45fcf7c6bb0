"""The stores of every release open whole. `write_golden.py` says what the archives hold."""

import gzip
import shutil
import time
from pathlib import Path

import pytest

from rolloutwatch.embedded.feed import FileFeed
from rolloutwatch.readers.selection import Selection
from rolloutwatch_cli.storing import store_for
from rolloutwatch_core.config import Config, parse_config
from rolloutwatch_store import open_store
from tests.core.folding import NOW
from tests.store.serving import ids_in
from tests.store.write_golden import BROKERS, INPUTS, SAMPLES

ROWS_STAY = "rows.max_age_seconds = 10000000000\n"
GOLDEN = Path(__file__).parent / "store-v1.sqlite.gz"
FILE = "rolloutwatch-store/summaries.sqlite"


def test_the_golden_store_resumes(tmp_path, caplog):
    (tmp_path / FILE).parent.mkdir()
    (tmp_path / FILE).write_bytes(gzip.decompress(GOLDEN.read_bytes()))
    with open_store(Config(), tmp_path, "golden", rows=False) as store:
        feed = FileFeed([], store)
        store.tend(60)
        view, diagnosis = store.judge(store.view("run"), 1e10)
        assert (view.state.finished, [step.summary().samples for step in view.steps]) == (True, [8] * 48)
        assert [(one.check, one.first_step, one.last_step) for one in diagnosis.findings] == [("reward_missing", 0, 3)]
        feed.poll()
        assert store.views() == []  # It knows which file they came from, and that is gone.
    assert not caplog.text


@pytest.fixture(params=["c8a710d", "0.2.0"])
def cache(request, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"stores-{request.param}.tar.gz"), tmp_path)
    monkeypatch.setenv("ROLLOUTWATCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(time, "time", lambda: NOW)
    return tmp_path


def test_a_default_store_of_files_opens_with_its_rows_under_any_spelling(cache, monkeypatch):
    monkeypatch.chdir("/")
    folders = set(cache.glob("stores/*/rolloutwatch-store"))
    for folder in folders:
        (folder / "webhook.json").write_text("{}")
    for path, rows in (INPUTS.relative_to("/"), False), (INPUTS, True), (INPUTS / "../inputs", True):
        with store_for(parse_config(ROWS_STAY), None, [path], Selection(), None, None, rows) as store:
            FileFeed([path], store).poll()  # Its inputs are away, so all that follows comes from the store.
            store.tend(60)
            assert (store.folder.resolve() in folders, store.problem) == (True, None)
            assert {one.name for one in store.folder.iterdir()} & {"webhook.json", "CACHEDIR.TAG"} == {"webhook.json"}
            for run in "run", "dumped":
                view, diagnosis = store.judge(store.view(run), NOW)
                assert [step.summary().samples for step in view.steps] == [8] * 48
                assert [(one.check, one.first_step) for one in diagnosis.findings] == [("reward_missing", 0)]
                assert not rows or ids_in(store, run) == sorted(sample["id"] for sample in SAMPLES)


def test_a_default_store_of_kafka_keeps_the_findings_of_its_expired_steps_under_other_thresholds(cache):
    config = parse_config("checks.reward_missing.warning = 0.06")
    for _ in range(2):
        with store_for(config, None, [], Selection(), BROKERS, None, True) as store:
            store.tend(60)
            view, diagnosis = store.judge(store.view("run"), NOW)
            assert (view.state.samples, [step.step for step in view.steps]) == (384, list(range(20, 48)))
            assert [(one.check, one.first_step, one.last_step) for one in diagnosis.findings] == [
                ("reward_missing", 0, 3)
            ]
