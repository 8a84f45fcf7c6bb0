"""Runs a trainer's code in a process of its own."""

import sys
import textwrap

from tests.support import ROOT, read_paths, run_program


def write_program(directory, source):
    path = directory / "trainer.py"
    path.write_text("import rolloutwatch as rw\n" + textwrap.dedent(source))
    return path


def run_trainer(directory, source, **variables):
    """With its local log, or spool, in `directory`/log. It must end well, and print no traceback."""
    env = {f"ROLLOUTWATCH_{name}": str(value) for name, value in {"DIR": directory / "log", **variables}.items()}
    done = run_program(sys.executable, write_program(directory, source), env=env | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def ledger(directory, run="default"):
    """What the files under `directory`/log say: counted, lost by reason, and rejected."""
    state = read_paths(directory / "log").view(run).state
    return state.samples, {reason: count for reason, count in state.lost.items() if count}, state.rejected
