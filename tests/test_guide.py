"""Follows docs/guide.md as a reader does, in one shell, and compares what it prints with what the guide shows.

Every block is a file whose first line names it, commands, or the output of the commands before it. Anything else fails.
"""

import contextlib
import itertools
import os
import re
import time

import pytest

from tests.services.install import program
from tests.services.process import Process, free_port, wait_until
from tests.support import COMMAND, ROOT

GUIDE = (ROOT / "docs/guide.md").read_text(encoding="utf-8")
PATIENCE = 90
ID = r"[0-9a-f]{16}"
LOOKS = ("cat ", "tail ", "curl ", "rolloutwatch doctor ")
"""Commands that only look, which a reader repeats until a server has got there."""


def steps(text):
    """Each block's language and text, and for commands the output that is shown after them."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert 2 * len(blocks) == text.count("```"), "a block is indented, or has more than a language after its fence"
    while blocks:
        language, block = blocks.pop(0)
        has_output = language == "sh" and blocks and blocks[0][0] == "text"
        yield language, block, blocks.pop(0)[1] if has_output else "…"


def match(shown, printed):
    """White space is not compared, `…` stands for any text, and each id is a group."""
    parts = [re.escape(" ".join(part.split())) for part in shown.split("…")]
    return re.fullmatch(re.sub(ID, f"({ID})", ".*?".join(parts)), " ".join(printed.split()))


class Reader:
    def __init__(self, folder, script, own):
        self._folder, self._script, self._numbers = folder, script, itertools.count()
        self._own = own
        """What this reader has in place of the guide's ports and ids."""

    def follow(self, text):
        for language, block, shown in steps(text):
            block = re.sub("|".join(map(re.escape, self._own)), lambda found: self._own[found[0]], block)
            if language == "sh":
                self._run(block, shown)
            else:
                name = re.match(r"# (\w+\.(py|toml|yaml))\n", block)
                assert name, f"this block is neither a file, nor commands, nor their output:\n{block}"
                assert self._type(f"cat > {name[1]} <<'END'\n{block}END\n") == (True, "")

    def _run(self, commands, shown):
        deadline = time.monotonic() + PATIENCE * commands.startswith(LOOKS)
        while True:
            succeeded, printed = self._type(commands)
            if succeeded and (found := match(shown, printed)):
                break
            assert time.monotonic() < deadline, f"{commands}\nprinted:\n{printed}\nThe guide shows:\n{shown}"
            time.sleep(0.25)
        for theirs, ours in zip(re.findall(ID, shown), found.groups(), strict=True):
            assert self._own.setdefault(theirs, ours) == ours

    def _type(self, commands):
        """Whether every command succeeded, and what they printed."""
        number = next(self._numbers)
        output, failed, done = (self._folder / f"{number}.{kind}" for kind in ("output", "failed", "done"))
        self._script.write(f"trap \"touch '{failed}'\" ERR\n{{\n{commands}}} > '{output}' 2>&1\ntouch '{done}'\n")
        self._script.flush()
        wait_until(done.exists, PATIENCE, commands)
        return not failed.exists(), output.read_text(encoding="utf-8")


@contextlib.contextmanager
def reader(folder, *programs, own=(), **variables):
    os.mkfifo(script := folder / "script")
    path = os.pathsep.join([*(str(one.parent) for one in (COMMAND, *programs)), *os.get_exec_path()])
    env = {"PATH": path, "LC_ALL": "C.UTF-8", "no_proxy": "127.0.0.1", **variables}
    ports = {port: str(free_port()) for port in ("9847", "9848")}
    with Process(["bash", script], folder / "shell.log", env, folder), script.open("w", encoding="utf-8") as typed:
        yield Reader(folder, typed, ports | dict(own))


def test_the_guide_runs_on_one_machine(tmp_path):
    local, _ = GUIDE.split("\n## Deploy\n")
    with reader(tmp_path) as user:
        user.follow(local)


@pytest.mark.slow
def test_the_guide_runs_to_its_end(tmp_path, broker, prefix):
    variables = {"CLONE": str(ROOT), "KUBECONFIG": os.devnull, "ROLLOUTWATCH_TOPIC_PREFIX": prefix}
    with reader(tmp_path, program("helm"), own={"127.0.0.1:9092": broker.address}, **variables) as user:
        user.follow(GUIDE)


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse\ntrue\n```",
        "```sh\necho 25%\n```\n```text\n26%\n```",
        "```sh\necho one two\n```\n```text\none\n```",
        "```python\nprint('never run')\n```",
        "```text\nthe output of nothing\n```",
        "  ```sh\n  true\n  ```",
    ],
)
def test_a_block_that_fails_differs_or_would_be_skipped_is_noticed(tmp_path, text):
    with reader(tmp_path) as user, pytest.raises(AssertionError):
        user.follow(text)
