"""`serve` on paths, as a process."""

import asyncio
import base64
import json
from urllib.error import HTTPError

import duckdb
import pytest
from aiohttp.test_utils import TestClient, TestServer

from rolloutwatch_cli.access import access_for
from rolloutwatch_core.config import Config
from rolloutwatch_core.query.monitor import Monitor
from rolloutwatch_exporters.http.access import scrape_key
from rolloutwatch_exporters.server import build_app
from tests.deployment import Deployment
from tests.pipeline.producing import simulated
from tests.services.web import get
from tests.support import command, only_run, write_jsonl

RUN = "team/a b?é#%2F"


def status_of(url, **headers):
    try:
        get(url, headers)
    except HTTPError as error:
        return error.code
    return 200


def test_it_follows_a_growing_file_and_the_api_equals_the_report(tmp_path):
    rows = simulated(RUN, range(4))
    path = write_jsonl(tmp_path / "files/a.jsonl", rows[:40])
    with Deployment(tmp_path) as deployment:
        exporter = deployment.exporter(path.parent).ready()
        assert exporter.scrape().sum("samples_total", run=RUN) == 40
        with path.open("a") as file:
            file.writelines(["oops\n", *(json.dumps(row) + "\n" for row in rows[40:])])
        exporter.wait_for(len(rows))

        assert exporter.run(RUN) == only_run(write_jsonl(tmp_path / "whole.jsonl", rows))
        listing = exporter.json("/api/runs")
        assert [run["run"] for run in listing["runs"]] == [RUN]
        assert [(line["path"], line["line"]) for line in listing["rejected"]] == [(str(path), 41)]
        assert exporter.scrape().by("reason", "records_rejected_total")["bad_line"] == 1
        assert status_of(f"{exporter.url}/api/runs/nobody") == 404

        taken = command("serve", path, "--port", exporter.address.partition(":")[2])
        assert (taken.returncode, taken.stderr.count("\n")) == (2, 1)
        assert "cannot listen" in taken.stderr


@pytest.mark.parametrize("path", ["/", "/metrics", "/runbook", "/api/runs", "/api/runs/run", "/api/page/anything"])
def test_the_token_guards_the_page_and_the_api(guarded, path):
    basic = base64.b64encode(b"anyone:s3cret").decode()
    refused = ["", "Bearer wrong", "Bearer s3cre", "Basic !!!", "s3cret"]
    assert {status_of(guarded.url + path, Authorization=offer) for offer in refused} == {401}
    assert {status_of(guarded.url + path, Authorization=offer) for offer in ("Bearer s3cret", f"Basic {basic}")} <= {
        200,
        404,
    }


def test_probes_need_no_token_and_a_scrape_key_opens_the_metrics_alone(guarded):
    key = scrape_key("s3cret")
    assert {status_of(guarded.url + path) for path in (f"/metrics/{key}", "/healthz", "/readyz")} == {200}
    assert status_of(f"{guarded.url}/metrics/{scrape_key('other')}") == 401
    assert status_of(f"{guarded.url}/api/runs", Authorization=f"Bearer {key}") == 401
    assert json.loads(get(f"{guarded.url}/api/runs/run", {"Authorization": "Bearer s3cret"}))["samples"] == 1


def test_the_metrics_can_be_left_open_and_a_rotated_token_takes_effect(tmp_path):
    path = write_jsonl(tmp_path / "run/a.jsonl", [{"reward": 1}])
    (file := tmp_path / "token").write_text("old")
    with Deployment(tmp_path, env={"ROLLOUTWATCH_TOKEN_FILE": str(file)}) as deployment:
        url = deployment.exporter(path, "--open-metrics").ready().url
        assert (status_of(f"{url}/metrics"), status_of(f"{url}/api/runs")) == (200, 401)
        for content in "new", "":
            file.write_text(content)
            offers = "Bearer old", "Bearer new", "Bearer "
            assert [status_of(f"{url}/api/runs", Authorization=offer) for offer in offers] == [401, 200, 401]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "monitor.example"])
def test_off_loopback_a_token_is_made_and_printed_unless_none_is_wanted(host, capsys):
    async def statuses(access, token):
        async with TestClient(TestServer(build_app(Monitor(Config()), access))) as client:
            offers = {}, {"Authorization": f"Bearer {token}"}
            return [(await client.get("/metrics", headers={"Host": "any.example", **one})).status for one in offers]

    made, token = access_for(host), capsys.readouterr().out.split()[-1]
    assert len(token) >= 32
    assert asyncio.run(statuses(made, token)) == [401, 200]
    assert asyncio.run(statuses(access_for(host, no_token=True), token)) == [200, 200]
    assert capsys.readouterr().out == ""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guarded")
    (directory / "token").write_text("s3cret\n")
    with Deployment(directory, env={"ROLLOUTWATCH_TOKEN_FILE": str(directory / "token")}) as deployment:
        yield deployment.exporter(write_jsonl(directory / "run/a.jsonl", [{"reward": 1}])).ready()


@pytest.mark.parametrize("flags", [(), ("--show-transcripts",)])
def test_loopback_answers_its_own_names_and_shows_transcripts_and_signed_urls_only_where_told(tmp_path, flags):
    spoken = {"id": "spoken", "messages": [{"role": "user", "content": "a SECRET"}]}
    pointers = {
        "signed": "https://bucket.example/a?X-Amz-Signature=SECRET",
        "password": "https://me:SECRET@bucket.example/a",
        "plain": "https://viewer.example/a#7",
    }
    rows = [spoken, *({"id": name, "transcript": pointer} for name, pointer in pointers.items())]
    path = write_jsonl(tmp_path / "files/a.jsonl", [{"run": "run", "step": 0, "reward": 1, **row} for row in rows])

    def shown(host):
        def ask(question):
            return get(f"{exporter.url}/api/rows/{question}&run=run", {"Host": host})

        keys = {row["id"]: row["key"] for row in json.loads(ask("rollouts?"))["rollouts"]}
        (export := tmp_path / "export.parquet").write_bytes(ask("export?"))
        answers = [
            listed := ask("rollouts?"),
            ask(f"transcript?key={keys['spoken']}"),
            ask(f"transcript?key={keys['signed']}"),
            ask(f"rollout?key={keys['password']}"),
            str(duckdb.read_parquet(str(export)).select("transcript").fetchall()).encode(),
        ]
        assert json.loads(ask(f"transcript?key={keys['plain']}"))["url"] == pointers["plain"]
        assert b"https://bucket.example/a" in listed
        return {b"SECRET" in answer for answer in answers}

    with Deployment(tmp_path) as deployment:
        exporter = deployment.exporter(path.parent, "--public-url", "https://Proxy.example/rw", *flags).ready()
        assert shown("localhost:1") == shown("[::1]") == {True}
        assert shown("proxy.example") == {bool(flags)}
        for host in "rebound.example", "127.0.0.1.rebound.example", "localhost@rebound.example", "[":
            paths = "/", "/metrics", "/api/runs", "/api/rows/export?run=run", "/runbook"
            assert {status_of(exporter.url + path, Host=host) for path in paths} <= {400, 403}
        assert status_of(f"{exporter.url}/readyz", Host="rebound.example") == 200
