"""The commands and the client on a simulated Windows: a Python without the modules and names that only POSIX has.

Paths, file sharing and the start of processes remain this system's, so this is no proof that they work on Windows.
"""

import json
import sys

import pytest

from tests.cli.test_commands import assert_one_sentence
from tests.pipeline.producing import simulated
from tests.support import command, only_run, run_program, write_jsonl

SITECUSTOMIZE = """
# On Windows these take other branches, so they are loaded while they can still find what they need here.
import asyncio, multiprocessing.connection, os, signal, subprocess, sys, time, uuid

for module in "fcntl grp pwd resource termios".split():
    sys.modules[module] = None
for module, names in {
    os: "fork register_at_fork sysconf sched_getaffinity getuid geteuid killpg pread pwrite",
    signal: "SIG_BLOCK SIG_UNBLOCK SIGALRM SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 SIGUSR2 alarm pthread_sigmask",
    time: "CLOCK_BOOTTIME clock_gettime",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
del asyncio.SelectorEventLoop.add_signal_handler  # The base class raises NotImplementedError.
"""


@pytest.fixture
def windows(tmp_path):
    """The environment of a process that is to believe it."""
    (folder := tmp_path / "site").mkdir()
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    return {"PYTHONPATH": str(folder)}


@pytest.fixture
def rollouts(tmp_path):
    return write_jsonl(tmp_path / "a.jsonl", simulated("swe", [1, 2, 3], broken_from=2))


@pytest.mark.parametrize("name", ["serve", "stream", "demo"])
def test_a_server_says_in_one_sentence_that_it_cannot_run_and_still_has_its_help(windows, tmp_path, name):
    done = command(name, env=windows, cwd=tmp_path)
    assert_one_sentence(done.returncode, done.stdout + done.stderr, f"`{name}` needs Linux or macOS")
    assert "--port" in command(name, "--help", env=windows).stdout


def test_a_note_on_files_says_in_one_sentence_that_it_needs_a_server(windows, rollouts, tmp_path):
    done = command("note", "swe", "restarted", rollouts, "--data-dir", tmp_path / "data", env=windows)
    assert_one_sentence(done.returncode, done.stdout + done.stderr, "--url")


@pytest.mark.parametrize("args", [["--help"], ["report"], ["tasks"]], ids=" ".join)
def test_other_commands_print_what_they_do_elsewhere(windows, rollouts, args):
    there, here = command(*args, rollouts, env=windows), command(*args, rollouts)
    assert (there.returncode, there.stderr) == (0, "")
    assert there.stdout == here.stdout


def test_report_writes_its_page(windows, rollouts, tmp_path):
    done = command("report", rollouts, "--json", "--html", tmp_path / "page.html", env=windows)
    assert done.returncode == 0, done.stderr
    assert [run["run"] for run in json.loads(done.stdout)["runs"]] == ["swe"]
    assert "reward_missing" in (tmp_path / "page.html").read_text()


def test_the_client_writes_its_samples_at_exit(windows, tmp_path):
    code = "import rolloutwatch as rw; [rw.emit(run='r', step=1, reward=1.0) for _ in range(50)]"
    done = run_program(sys.executable, "-c", code, env=windows | {"ROLLOUTWATCH_DIR": str(tmp_path / "log")})
    assert (done.returncode, done.stderr) == (0, "")
    assert [step["metrics"]["samples"] for step in only_run(tmp_path / "log")["steps"]] == [50]
