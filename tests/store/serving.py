"""`serve` of one folder, without its server."""

import json
import os
import resource
import time
from contextlib import ExitStack, contextmanager

from rolloutwatch.embedded.feed import FileFeed
from rolloutwatch.readers.selection import Selection
from rolloutwatch.transport import local_log
from rolloutwatch_cli.storing import store_for
from rolloutwatch_core.config import Config
from tests.core.folding import records_of
from tests.rows.test_storage import selected


class Serving(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.folder, self.data = directory / "run", directory / "data"
        self.folder.mkdir()

    def start(self, rows=False, path=None, **selection):
        self.close()
        paths, selection = [path or self.folder], Selection(**selection)
        self.store = self.enter_context(store_for(Config(), self.data, paths, selection, None, None, rows))
        self.feed = FileFeed(paths, self.store, selection=selection)
        return self.poll()

    def poll(self):
        self.feed.poll()
        self.store.tend(60)
        return self

    def write(self, name, rows, age=0):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".rwlog":
            local_log.append(path, records_of(rows), 0o600)
        else:
            with path.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        os.utime(path, (time.time() - age,) * 2)
        return self

    def report(self, later=0):
        return self.store.judge(self.store.view("run"), time.time() + later)

    def alerts(self, later=0):
        return [(one.check, one.severity) for one in self.report(later).diagnosis.findings if one.alerts]

    def counts(self):
        return {view.name: view.state.samples for view in self.store.views()}

    def rewards(self):
        return [step.summary().total().reward.mean for step in self.report().view.steps]


def ids_in(store, run="run"):
    return sorted(row["id"] for row in selected(store.rows, "id", run))


@contextmanager
def full_disk():
    """The kernel refuses every write of this process to a file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
