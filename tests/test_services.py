"""The service helpers' own logic. The services themselves are exercised by the tests that use them."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.services.install import Unavailable, cached, program
from tests.services.process import Process, wait_until

SLEEPER = [sys.executable, "-c", "import time; time.sleep(60)"]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROLLOUTWATCH_TEST_CACHE", str(tmp_path / "cache"))


def test_concurrent_callers_fill_a_cache_entry_once():
    fills = []

    def fill(directory):
        fills.append(directory)
        time.sleep(0.1)
        (directory / "file").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda _: (cached("entry", fill) / "file").read_text(), range(4)))
    assert contents == ["whole"] * 4
    assert len(fills) == 1


def test_a_failed_install_leaves_nothing_in_the_cache():
    def fail(directory):
        (directory / "half").touch()
        raise Unavailable("offline")

    with pytest.raises(Unavailable):
        cached("entry", fail)
    assert list(cached("entry", lambda directory: None).iterdir()) == []


def test_a_missing_program_is_unavailable():
    with pytest.raises(Unavailable, match="no-such-program"):
        program("no-such-program")


def test_a_failed_start_shows_the_log_of_that_start_only(tmp_path):
    log = tmp_path / "log"
    log.write_text("an earlier start\n")
    process = Process([sys.executable, "-c", "raise SystemExit('bad setting')"], log)
    with pytest.raises(RuntimeError, match="bad setting") as failure:
        process.wait_until_ready(lambda: False, 30, "the service")
    assert "an earlier start" not in str(failure.value)


def test_a_process_outlives_the_thread_that_started_it(tmp_path):
    with ThreadPoolExecutor(1) as thread:
        process = thread.submit(Process, SLEEPER, tmp_path / "log").result()
    with process, pytest.raises(TimeoutError):
        process.wait(0.2)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals the death of a parent")
def test_a_process_dies_with_its_parent(tmp_path):
    script = (
        "import os, pathlib; from tests.services.process import Process;"
        f"print(Process({SLEEPER!r}, pathlib.Path({str(tmp_path / 'log')!r})).pid, flush=True); os._exit(0)"
    )
    pid = int(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent.parent))

    def dead():
        try:
            return "zombie" in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True

    wait_until(dead, 10, "the orphan to die")
