"""Has real releases of ART and verifiers write the readers' fixtures: `python -m tests.frameworks.write_dumps`."""

import re
import shutil
import tempfile
from pathlib import Path

from tests.frameworks import pinned
from tests.support import ROOT

HERE = Path(__file__).parent
FIXTURES = ROOT / "tests/readers/fixtures"
DUMPS = {
    "art/parquet-2": (pinned.ART, [HERE / "dump_art.py"]),
    "art/parquet-1": (pinned.ART_PARQUET_1, [HERE / "dump_art.py"]),
    "art/json-lines": (pinned.ART_JSON_LINES, [HERE / "dump_art.py"]),
    "verifiers/traces": (pinned.VERIFIERS, [HERE / "drive_verifiers.py", "evaluate"]),
    "verifiers/validate": (pinned.VERIFIERS, [HERE / "drive_verifiers.py", "validate"]),
    "verifiers/results": (pinned.VERIFIERS_RESULTS, [HERE / "dump_verifiers_results.py"]),
    "verifiers/old-results": (pinned.VERIFIERS_OLD_RESULTS, [HERE / "dump_verifiers_results.py"]),
}
_FOLDERS = re.compile(r'(?<=")/(?:[\w.-]+/)+(?!completions)')


def write(name, scratch):
    venv, arguments = DUMPS[name]
    venv.run(*arguments, cwd=scratch, env={"ROLLOUTWATCH_DISABLED": "1"})
    target = FIXTURES / name
    shutil.rmtree(target, ignore_errors=True)
    if name.startswith("art/"):
        shutil.copytree(scratch / ".art", target, ignore=shutil.ignore_patterns("state.json"))
    else:
        [dump] = scratch.glob("outputs/**/*.jsonl")
        target.mkdir(parents=True)
        (target / dump.name).write_text(_FOLDERS.sub("", dump.read_text()))  # Tracebacks name this machine's folders.


if __name__ == "__main__":
    for dump_name in DUMPS:
        with tempfile.TemporaryDirectory() as folder:
            write(dump_name, Path(folder))
