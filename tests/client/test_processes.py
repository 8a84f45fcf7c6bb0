import pytest

from tests.client.programs import ledger, run_trainer
from tests.support import read_paths


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_send_their_own_samples_and_not_their_parents(tmp_path, method):
    source = f"""
        import multiprocessing

        def work():
            for _ in range(100):
                rw.emit(reward=1)

        if __name__ == "__main__":
            rw.init("inherited")
            work()
            children = [multiprocessing.get_context("{method}").Process(target=work) for _ in range(3)]
            for child in children:
                child.start()
            for child in children:
                child.join()
            work()
    """
    run_trainer(tmp_path, source)
    [step] = read_paths(tmp_path / "log").view("inherited").steps
    assert sorted(counts.samples for counts in step.summary().workers.values()) == [100, 100, 100, 200]


def test_a_function_sent_to_a_fresh_process_emits_there_with_no_init(tmp_path):
    """As Ray does it: the worker unpickles a reference to `emit` and has only the environment."""
    source = """
        import pickle, subprocess, sys
        worker = "import pickle, sys; pickle.load(sys.stdin.buffer)(reward=1)"
        subprocess.run([sys.executable, "-c", worker], input=pickle.dumps(rw.emit), check=True)
    """
    run_trainer(tmp_path, source, RUN="from-env")
    assert ledger(tmp_path, "from-env") == (1, {}, 0)


@pytest.mark.parametrize("before", ["", "rw.emit()"])
def test_samples_from_an_exit_hook_that_runs_after_ours_are_kept(tmp_path, before):
    source = f"""
        import atexit, sys
        from rolloutwatch.client.process import current
        atexit.unregister(current.exit)
        atexit.register(rw.emit, reward=1)
        atexit.register(current.exit)
        {before}
    """
    run_trainer(tmp_path, source)
    assert ledger(tmp_path) == (2 if before else 1, {}, 0)


def test_a_signal_handler_may_emit_in_the_middle_of_an_emit(tmp_path):
    source = """
        import signal
        interruptions = []
        rw.emit()
        signal.signal(signal.SIGALRM, lambda *_: interruptions.append(rw.emit()))
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        for _ in range(50_000):
            rw.emit()
        signal.setitimer(signal.ITIMER_REAL, 0)
        rw.flush(60)
        print(len(interruptions))
    """
    interruptions = int(run_trainer(tmp_path, source).stdout)
    assert interruptions > 0
    assert ledger(tmp_path) == (50_001 + interruptions, {}, 0)


@pytest.mark.parametrize(
    "trouble",
    [
        "add = batching.Batcher.add; batching.Batcher.add = lambda *entry: (time.sleep(0.001), add(*entry))",
        pytest.param("[threading.Thread(target=spin, daemon=True).start() for _ in range(16)]", marks=pytest.mark.long),
    ],
    ids=["a slow sender", "busy threads"],
)
def test_what_the_exit_has_no_time_for_is_counted_as_lost_in_its_own_run(tmp_path, trouble):
    source = f"""
        import threading, time
        from rolloutwatch.client import process
        from rolloutwatch_core.formats import batching
        process._PACKING_AT_EXIT_SECONDS = 1
        go = threading.Event()

        def spin():
            go.wait()
            while True:
                pass

        {trouble}
        for number in range(40_000):
            rw.emit(run="other" if number % 4 else None, error=f"E: {{number}}")
        go.set()
    """
    done = run_trainer(tmp_path, source)
    (counted, lost, _), (others_counted, others_lost, _) = ledger(tmp_path), ledger(tmp_path, "other")
    assert (counted + lost["queue_full"], others_counted + others_lost["queue_full"]) == (10_000, 30_000)
    assert f"{40_000 - counted - others_counted} samples were still queued at the exit" in done.stderr


@pytest.mark.parametrize(
    "trouble",
    [
        "add = batching.Batcher.add; batching.Batcher.add = lambda *entry: (time.sleep(0.0003), add(*entry))\n"
        "        process.EXIT_SECONDS = 1",
        "[threading.Thread(target=spin, daemon=True).start() for _ in range(48)]",
    ],
    ids=["a slow sender", "busy threads"],
)
def test_the_exit_waits_for_a_sender_that_is_still_packing(tmp_path, trouble):
    source = f"""
        import threading, time
        from rolloutwatch.client import process
        from rolloutwatch_core.formats import batching
        go = threading.Event()

        def spin():
            go.wait()
            while True:
                pass

        rw.emit()
        {trouble}
        go.set()
        for number in range(4999):
            rw.emit(step=1, group=number // 8, reward=number % 2)
    """
    run_trainer(tmp_path, source)
    assert ledger(tmp_path) == (5000, {}, 0)


def test_a_sample_from_a_finalizer_is_kept(tmp_path):
    source = """
        class Environment:
            def __del__(self, emit=rw.emit):
                emit(reward=1)

        kept = Environment()
        rw.emit(reward=1)
    """
    run_trainer(tmp_path, source)
    assert ledger(tmp_path) == (2, {}, 0)


def test_it_records_where_os_has_no_uname(tmp_path):
    run_trainer(tmp_path, "import os; del os.uname; rw.emit(); assert rw.flush(60)")
    assert ledger(tmp_path) == (1, {}, 0)


def test_flush_says_no_with_the_working_directory_deleted(tmp_path):
    source = f"""
        import os
        os.mkdir("{tmp_path}/gone"), os.chdir("{tmp_path}/gone"), os.rmdir("{tmp_path}/gone")
        rw.init("named", dir="log")
        rw.emit()
        assert not rw.flush(60)
        os.chdir("{tmp_path}")
        assert rw.flush(60)
    """
    assert "cannot write to log" in run_trainer(tmp_path, source).stderr
    assert ledger(tmp_path, "named") == (1, {}, 0)


def test_flush_says_no_when_the_client_cannot_start(tmp_path, swallowed):
    source = """
        import os
        os.urandom = None
        rw.emit()
        assert not rw.flush(60)
    """
    run_trainer(tmp_path, source)
    assert "emit failed" in swallowed()
