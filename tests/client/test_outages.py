"""With nowhere to put its samples a worker goes on, within its bounds, and accounts for each of them."""

import socket
import threading

import pytest

import rolloutwatch as rw
from rolloutwatch.client import intake
from rolloutwatch.transport import local_log
from tests.client.programs import ledger, run_trainer
from tests.services.process import free_port, wait_until
from tests.support import read_paths

NOISY_SAMPLES = """
    import os

    def emit_noise(count):
        for n in range(count):
            rw.emit(step=n // 1000, id=os.urandom(90).hex())
            if n % 5000 == 0:
                rw.flush(0.2)
"""


@pytest.fixture(params=["refuses connections", "never answers"])
def absent_broker(request):
    port = free_port()
    if request.param == "refuses connections":
        yield f"127.0.0.1:{port}"
    else:
        with socket.create_server(("127.0.0.1", port)):
            yield f"127.0.0.1:{port}"


def test_what_is_unsent_at_exit_is_in_the_spool(tmp_path, absent_broker):
    done = run_trainer(tmp_path, "for n in range(3000): rw.emit(step=n - 1)", BROKERS=absent_broker)
    assert ledger(tmp_path) == (2999, {}, 1)
    assert {path.parent.name for path in (tmp_path / "log").rglob("*.rwlog")} == {"spool"}
    assert "rolloutwatch publish" in done.stderr


def test_past_the_spools_size_losses_are_counted_and_logged_once(tmp_path):
    source = NOISY_SAMPLES + "\n    emit_noise(80_000)\n    assert not rw.flush(1)"
    done = run_trainer(tmp_path, source, BROKERS=f"127.0.0.1:{free_port()}", SPOOL_BYTES=500_000)
    counted, lost, _ = ledger(tmp_path)
    assert 0 < counted == 80_000 - lost["spool_full"]
    assert sum(path.stat().st_size for path in (tmp_path / "log/spool").iterdir()) <= 500_000
    assert done.stderr.count("samples are being lost") == 1


def test_a_full_disk_costs_counted_samples_and_leaves_the_log_whole(tmp_path):
    source = (
        NOISY_SAMPLES
        + """
    import resource
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, unlimited[1]))
    emit_noise(80_000)
    assert not rw.flush(30)
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    emit_noise(10)
    """
    )
    run_trainer(tmp_path, source)
    counted, lost, _ = ledger(tmp_path)
    assert counted + lost["disk_error"] == 80_010
    assert not read_paths(tmp_path / "log").rejections()


SMALL_DISK = """
    import pathlib, shutil

    def usage(_, total=8 * 2**20):
        used = sum(path.stat().st_size for path in pathlib.Path(os.environ["ROLLOUTWATCH_DIR"]).rglob("*.*"))
        return total, used, total - used

    shutil.disk_usage = usage
"""


@pytest.mark.parametrize("has_brokers", [False, True], ids=["the log", "the spool"])
def test_a_quarter_of_a_small_disk_stays_free_and_the_rest_is_counted(tmp_path, has_brokers):
    source = """
    emit_noise(110_000)
    with rw.phase("checkpoint"):
        rw.emit(step=-1)
        rw.emit(messages=["x" * 2**20])
    rw.finish(1)
    """
    brokers = {"BROKERS": f"127.0.0.1:{free_port()}"} if has_brokers else {}
    run_trainer(tmp_path, NOISY_SAMPLES + SMALL_DISK + source, TRANSCRIPTS=1, **brokers)
    counted, lost, rejected = ledger(tmp_path)
    assert (counted + lost["disk_error"], rejected) == (110_001, 1)
    assert 5 * 2**20 < sum(path.stat().st_size for path in (tmp_path / "log").rglob("*.*")) < 6 * 2**20 + 4096
    assert has_brokers or read_paths(tmp_path / "log").view("default").state.finished


def test_under_the_floor_a_reader_learns_of_losses_while_the_trainer_runs(log_dir, monkeypatch):
    monkeypatch.setenv("ROLLOUTWATCH_FREE_BYTES", str(2**60))
    rw.init("run", dir=log_dir)
    for _ in range(100):
        rw.emit()
    wait_until(lambda: (view := read_paths(log_dir).view("run")) and view.state.lost == {"disk_error": 100}, 60, "it")
    assert not rw.flush(30)


def test_a_folder_that_cannot_be_written_is_named_and_training_goes_on(tmp_path):
    (tmp_path / "log").write_text("a file is in the way, which stops root too")
    done = run_trainer(tmp_path, "rw.emit(); assert not rw.flush(30)")
    assert f"cannot write to {tmp_path / 'log'}" in done.stderr
    assert "1 samples were lost" in done.stderr


def test_emit_returns_while_the_disk_hangs_and_the_overflow_is_counted(log_dir, monkeypatch):
    hanging, released, append = threading.Event(), threading.Event(), local_log.append

    def hang(*arguments):
        hanging.set()
        released.wait()
        append(*arguments)

    monkeypatch.setattr(local_log, "append", hang)
    monkeypatch.setattr(intake, "CAPACITY_BYTES", 100_000)
    rw.emit()
    try:
        assert hanging.wait(30)
        for _ in range(9999):
            rw.emit()
        assert not rw.flush(0.1)
    finally:
        released.set()
    rw.flush(30)
    state = read_paths(log_dir).view("run").state
    assert 0 < state.lost["queue_full"] == 10_000 - state.samples


@pytest.mark.slow
def test_memory_threads_and_sockets_stay_bounded_through_an_outage(tmp_path, absent_broker):
    source = """
        import gc, os, threading, time

        gc.disable()  # As Megatron can.

        def kilobytes(name):
            return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(name))

        before, sent = kilobytes("VmRSS"), 0
        deadline = time.monotonic() + 25
        while time.monotonic() < deadline:
            for sent in range(sent + 1, sent + 10_001):
                rw.emit(step=sent // 8192, id=os.urandom(16).hex(), reward=1.0, extras={"a": sent, "b": 0.5})
        print(sent, (kilobytes("VmHWM") - before) / 1024, threading.active_count(), len(os.listdir("/proc/self/fd")))
        rw.flush(30)
    """
    done = run_trainer(tmp_path, source, BROKERS=absent_broker, SPOOL_BYTES=1_000_000)
    sent, megabytes, threads, descriptors = map(float, done.stdout.split())
    counted, lost, _ = ledger(tmp_path)
    assert counted + sum(lost.values()) == sent
    assert megabytes < 64
    assert threads <= 5  # Its own, the sender, the courier, the one for SIGTERM, and at times one that prunes.
    assert descriptors <= 12
