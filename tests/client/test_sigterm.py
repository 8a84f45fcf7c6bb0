"""SIGTERM loses nothing and still ends the process, and a trainer's own handlers work as if we were not there."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.client.programs import ledger, write_program
from tests.deployment import Deployment
from tests.services.process import wait_until
from tests.support import ROOT

PRELUDE = """
import asyncio, ctypes, os, signal, sys, threading, time
from rolloutwatch.client import sender
sender._LINGER_SECONDS = sender._DOZE_AFTER_SECONDS = float(os.environ["LINGER"])

def emit():
    for n in range(256):
        rw.emit(step=1, group=n // 8, reward=n % 2)

def ready():
    print("ready", flush=True)

def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()

def spin():
    while True:
        pass

def mine(*_):
    print("mine", flush=True)
    sys.exit(7)
"""


@contextmanager
def trainer(directory, source, linger=10**9, **variables):
    """Once it is ready. Its sender lingers for ever by default, so only what the signal does can save a sample."""
    env = {f"ROLLOUTWATCH_{name}": str(value) for name, value in {"DIR": directory / "log", **variables}.items()}
    env |= {"PYTHONPATH": str(ROOT), "LINGER": str(linger)}
    command = [sys.executable, write_program(directory, PRELUDE + source)]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


def terminate(directory, source, **variables):
    """The exit status, and what it printed."""
    with trainer(directory, source, **variables) as process:
        process.terminate()
        return process.wait(60), process.stdout.read()


WAYS = {
    "asleep": "emit(); ready(); time.sleep(600)",
    "busy": "emit(); ready(); spin()",
    "in C code": "emit(); lock = ctypes.create_string_buffer(64); c = ctypes.CDLL(None); c.pthread_mutex_lock(lock)\n"
    "ready(); c.pthread_mutex_lock(lock)",
    "in C code that the signal cuts short": "emit(); ready(); ctypes.CDLL(None).sleep(600)",
    "first emit on a thread": "on_a_thread(emit); ready(); time.sleep(600)",
    "blocked on the main thread": "emit(); signal.pthread_sigmask(signal.SIG_BLOCK, [15]); ready(); time.sleep(600)",
    "after a fork": "emit(); pid = os.fork(); pid or os._exit(0); os.waitpid(pid, 0); ready(); time.sleep(600)",
}


@pytest.mark.parametrize("source", WAYS.values(), ids=WAYS)
def test_sigterm_loses_nothing_and_ends_the_process(tmp_path, source):
    assert terminate(tmp_path, source) == (-signal.SIGTERM, "")
    assert ledger(tmp_path) == (256, {}, 0)


def test_every_emit_that_returned_is_counted(tmp_path):
    source = f"""
tally = os.open("{tmp_path}/tally", os.O_CREAT | os.O_WRONLY | os.O_APPEND)
def go_on():
    while True:
        rw.emit()
        os.write(tally, b".")
emit()
for _ in range(3):
    threading.Thread(target=go_on).start()
ready(); go_on()
"""
    assert terminate(tmp_path, source)[0] == -signal.SIGTERM
    assert 0 <= ledger(tmp_path)[0] - 256 - (tmp_path / "tally").stat().st_size <= 4


@pytest.mark.parametrize(
    "source",
    [
        "emit(); sys.setswitchinterval(600); ctypes.PyDLL(None).write(1, b'ready\\n', 6); sum(range(10**18))",
        "from rolloutwatch.transport import local_log\n"
        "local_log.append = lambda *_: time.sleep(600); emit(); ready(); time.sleep(600)",
    ],
    ids=["C code holds the GIL", "the disk hangs"],
)
def test_the_process_dies_although_nothing_can_be_written(tmp_path, source):
    assert terminate(tmp_path, source) == (-signal.SIGTERM, "")


HANDLERS = {
    "before ours": "signal.signal(15, mine); emit(); ready(); time.sleep(600)",
    "after ours": "emit(); signal.signal(15, mine); ready(); time.sleep(600)",
    "only over the default": "emit(); signal.getsignal(15) is signal.SIG_DFL and signal.signal(15, mine)\n"
    "ready(); time.sleep(600)",
    "chaining": "emit(); before = signal.signal(15, lambda *a: before(*a) if callable(before) else mine())\n"
    "ready(); time.sleep(600)",
    "asyncio's": "loop = asyncio.new_event_loop(); loop.add_signal_handler(15, mine); emit()\n"
    "loop.call_soon(ready); loop.run_forever()",
}


@pytest.mark.parametrize("source", HANDLERS.values(), ids=HANDLERS)
def test_a_trainers_own_handler_decides(tmp_path, source):
    assert terminate(tmp_path, source) == (7, "mine\n")
    assert ledger(tmp_path) == (256, {}, 0)


def test_the_delay_returns_when_a_trainer_restores_the_default(tmp_path):
    source = """
rw.emit(); signal.signal(15, mine); signal.signal(15, signal.SIG_DFL)
time.sleep(0.6); rw.flush(60)
emit(); ready(); time.sleep(600)
"""
    assert terminate(tmp_path, source)[0] == -signal.SIGTERM
    assert ledger(tmp_path) == (257, {}, 0)


def test_nothing_but_sigterm_ends_the_process(tmp_path):
    source = """
signal.signal(signal.SIGUSR1, lambda *_: None); emit(); time.sleep(0.1); signal.signal(15, lambda *_: None)
for task in map(int, os.listdir("/proc/self/task")):
    os.kill(task, signal.SIGUSR1), os.kill(task, 15)
os.setuid(os.getuid()); ready(); time.sleep(1.5)
"""
    with trainer(tmp_path, source) as process:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0


def test_forked_children_die_of_it_and_keep_their_own_samples(tmp_path):
    source = """
emit()
for child in range(20):
    read, write = os.pipe()
    if not (pid := os.fork()):
        child or (emit(), os.write(write, b"."))
        time.sleep(600)
    child or os.read(read, 1)
    os.kill(pid, 15)
    assert os.waitpid(pid, 0)[1] == 15
ready(); time.sleep(600)
"""
    assert terminate(tmp_path, source)[0] == -signal.SIGTERM
    assert ledger(tmp_path) == (512, {}, 0)


def test_with_a_mute_broker_samples_are_in_the_spool_after_sigterm_and_soon_without_it(tmp_path):
    source = "emit(); ready(); time.sleep(600)"
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        assert terminate(tmp_path, source, BROKERS=address)[0] == -signal.SIGTERM
        assert ledger(tmp_path) == (256, {}, 0)
        # A courier that never reports a failure, so that only a batch's age can send it to the spool.
        stuck = "from rolloutwatch.transport import courier; courier.Courier.run = lambda _: None\n"
        with trainer(tmp_path, stuck + source, linger=0.025, BROKERS=address):
            wait_until(lambda: ledger(tmp_path)[0] == 512, 60, "the spool")


@pytest.mark.slow
def test_sigterm_sends_the_last_samples_to_kafka_and_none_twice(tmp_path, broker, prefix):
    source = "emit(); rw.flush(60); emit(); ready(); time.sleep(600)"
    with Deployment(tmp_path / "site", broker.address, prefix) as deployment:
        deployment.worker().ready()
        assert terminate(tmp_path, source, BROKERS=broker.address, TOPIC_PREFIX=prefix)[0] == -signal.SIGTERM
        exporter = deployment.exporter()
        exporter.wait_for(512)
        assert exporter.scrape().sum("samples_deduplicated_total") == 0
