"""Grafana's own transformations, from its npm package `@grafana/data`."""

import hashlib
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.services.install import cached, program, run_installer
from tests.support import ROOT


@contextmanager
def transformer():
    """Yields a function from a table's fields and a panel's transformations to the fields that the panel is given."""
    env = {"PATH": os.pathsep.join([str(program("npm").parent), *os.get_exec_path()])}
    command = ["node", Path(__file__).with_name("transform.js"), _npm_packages(env)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as node:

        def transform(fields, transformations):
            print(json.dumps({"fields": fields, "transformations": transformations}), file=node.stdin, flush=True)
            answer = node.stdout.readline()
            assert answer, "Node.js has ended: see its standard error"
            [frame] = json.loads(answer) or [[]]  # Some transformations drop a frame that has no fields.
            return frame

        yield transform


def _npm_packages(env):
    def install(folder):
        for name in "package.json", "package-lock.json", ".npmrc":
            shutil.copy(ROOT / name, folder)
        run_installer(program("npm"), "ci", cwd=folder, env=env)

    return cached(f"npm-{hashlib.sha256((ROOT / 'package-lock.json').read_bytes()).hexdigest()[:8]}", install)
