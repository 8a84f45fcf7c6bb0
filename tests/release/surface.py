"""Lists the public surface, one line for each thing that a user's program may depend on.

`python -m tests.release.surface > tests/release/<commit>.txt` pins a release. A pinned list is never written again.
"""

import asyncio
import hashlib
import inspect
import json
import tempfile
from importlib import import_module
from pathlib import Path

import msgspec
import typer
import yaml
from aiohttp import ClientSession

import rolloutwatch
from rolloutwatch.settings import VARIABLES
from rolloutwatch_cli.main import app
from rolloutwatch_core.checks.findings import Finding
from rolloutwatch_core.config import Config
from rolloutwatch_core.schema.sample import KEYS
from rolloutwatch_exporters.prometheus.metrics import Metric
from rolloutwatch_exporters.server import build_app, listening
from tests.deployment import Deployment
from tests.feedback.support import PATIENCE, Endpoint, append, healthy, unscored
from tests.formats.golden_files import EVERY_FIELD, GOLDEN
from tests.services.process import wait_until
from tests.support import ROOT, command, read_paths, write_jsonl

HOOKS = ("log_rollout", "log_eval", "generate", "watched", "log_rollout_then_theirs", "log_eval_then_theirs")
ADAPTERS = {
    "agent_lightning": ("watch",),
    "art": ("watch",),
    "relax": HOOKS,
    "slime": ("on_sample", *HOOKS),
    "trl": ("watch",),
    "verifiers": ("watch",),
    "verl": ("watched",),
}


def calls():
    offered = [("rolloutwatch", rolloutwatch.__all__)]
    offered += [(f"rolloutwatch.adapters.{adapter}", names) for adapter, names in ADAPTERS.items()]
    for module, names in offered:
        for name in names:
            yield from signature(f"{module}.{name}", getattr(import_module(module), name))
    for kind in rolloutwatch.Rollout, Finding:
        for name, member in inspect.getmembers(kind):
            if inspect.isfunction(member) and not name.startswith("_"):
                yield from signature(f"{kind.__name__}.{name}", member)
            elif not name.startswith("_"):
                yield f"attribute {kind.__name__}.{name}"
    yield from (f"attribute CriticalFinding.{name}" for name in vars(rolloutwatch.CriticalFinding([])))


def signature(name, function):
    yield f"call {name}{' async' * inspect.iscoroutinefunction(function)}"
    parameters = inspect.signature(function).parameters.values()
    for place, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"parameter {name} {parameter.kind.name.lower()}"
            continue
        where = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else place
        default = repr(parameter.default) if isinstance(parameter.default, str | float | int | None) else "..."
        yield f"parameter {name} {where} {parameter.name}" + f"={default}" * (parameter.default is not parameter.empty)
    # So that a new parameter without a default changes a line.
    required = [one.name for one in parameters if one.default is one.empty and "VAR" not in one.kind.name]
    yield f"required {name} ({', '.join(required)})"


def flags():
    for name, subcommand in {"": (root := typer.main.get_command(app)), **root.commands}.items():
        for parameter in subcommand.params:
            yield f"flag rolloutwatch {name} {parameter.opts[0]}"
            if parameter.envvar:
                yield f"flag rolloutwatch {name} {parameter.opts[0]} from {parameter.envvar}"
    yield from (f"variable {name}" for name in VARIABLES)
    yield from (f"field {name}" for name in KEYS)


def documents():
    """The routes, and the keys of what they and `report --json` give for a simulated run that sends every field."""
    rows = [
        EVERY_FIELD
        | {"step": step, "id": f"{step}-{n}", "group": n // 4, "source": "swe" if n < 8 else None}
        | ({"reward": None, "error": "TypeError: boom", "duration": "soon"} if step else {"reward": n % 2})
        for step in range(3)
        for n in range(16)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = write_jsonl(Path(folder, "run", "samples.jsonl"), [*rows, {"step": -1}])
        yield from (f"json report {key}" for key in keys(json.loads(command("report", path, "--json").stdout)))
        yield from (f"row load_steps {key}" for key in rolloutwatch.load_steps(path)[0])
        yield from asyncio.run(served(build_app(read_paths(path))))


async def served(server):
    lines = [f"route {route.method} {route.resource.canonical}" for route in server.router.routes()]
    async with listening(server, "127.0.0.1", 0) as address, ClientSession(address) as session:
        for route in "/api/runs", "/api/runs/run?progress=1", "/api/pipeline":
            async with session.get(route) as response:
                lines += [f"json {route} {key}" for key in keys(await response.json())]
    return [line for line in lines if "/api/page/" not in line and "/static/" not in line]


def webhook():
    with tempfile.TemporaryDirectory() as folder, Endpoint() as endpoint, Deployment(Path(folder)) as site:
        append(samples := Path(folder, "samples.jsonl"), healthy(0, 256))
        exporter = site.exporter(samples, "--webhook", endpoint.url)
        wait_until(lambda: "from now on" in exporter.output(), PATIENCE, "the first look")
        append(samples, unscored(1, 256))
        return [f"json webhook {key}" for key in keys(endpoint.posts(1)[0])]


def keys(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, f"{path}[]")


def deployment():
    yield from (f"metric {metric.full_name} {metric.kind} {','.join(metric.labels)}" for metric in Metric)
    for group in yaml.safe_load((ROOT / "deploy/prometheus/rules.yaml").read_text())["groups"]:
        yield from (f"rule {rule.get('alert') or rule['record']}" for rule in group["rules"])
    yield from (f"setting {key}" for key in settings(Config))
    yield from (f"value {key}" for key in keys(yaml.safe_load((ROOT / "helm/rolloutwatch/values.yaml").read_text())))
    yield from (f"golden {path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}" for path in GOLDEN.iterdir())


def settings(section, path=""):
    for field in msgspec.structs.fields(section):
        yield f"{path}{field.name}"
        for kind in field.type, *getattr(field.type, "__args__", ()):
            if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
                yield from settings(kind, f"{path}{field.name}.")


def surface():
    return {" ".join(line.split()) for part in (calls, flags, documents, webhook, deployment) for line in part()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
