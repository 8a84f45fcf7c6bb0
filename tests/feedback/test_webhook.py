import asyncio
import json
import signal
import threading
import time
from urllib.parse import parse_qs

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rolloutwatch.embedded.feed import FileFeed
from rolloutwatch_core.config import Config
from rolloutwatch_exporters.webhook import delivery, notifier
from rolloutwatch_exporters.webhook.file_memory import FileMemory
from rolloutwatch_exporters.webhook.ledger import Notice
from rolloutwatch_exporters.webhook.memory import Post, State
from rolloutwatch_exporters.webhook.payloads import json_payload, slack_payload
from rolloutwatch_store import Store
from rolloutwatch_store.rows import Suspects
from tests.deployment import Deployment
from tests.feedback.support import PATIENCE, Endpoint, append, healthy, unscored
from tests.feedback.test_webhook_ledger import finding
from tests.pipeline.producing import produce
from tests.services.process import free_port, wait_until
from tests.support import command

SECRET = "/hooks/s3cret?sig=a%2Fb"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(delivery, "PAUSES", (0.01,))
    monkeypatch.setattr(delivery, "REFUSAL_PAUSE", 0)


def deliver(url, *posts, patience=PATIENCE):
    """Returns the places of those that were accepted."""
    accepted = []

    async def main():
        sender = delivery.Delivery(url + SECRET, accepted.append)
        sender.follow({at: Post("run", about, 0, json.dumps(body)) for at, (about, body) in enumerate(posts)})
        await sender.close(patience)

    asyncio.run(main())
    return accepted


def at_first(answer, times):
    return lambda request: answer if len(request.server.requests) <= times else (200, {}, b"ok")


def kill_once_recorded(server):
    """A kill between the receiver's answer and its record repeats the post."""
    wait_until(lambda: server.scrape().sum("webhook_undelivered") == 0, PATIENCE, "the post's record")
    server.kill()


def serve(deployment, *arguments):
    exporter = deployment.exporter(*arguments)
    wait_until(lambda: "from now on" in exporter.output(), PATIENCE, "the first look")
    return exporter


@pytest.mark.parametrize("status", [500, 429, 404, 307])
def test_a_post_is_retried_until_it_is_accepted(status, caplog):
    with Endpoint(at_first((status, {"Location": "/elsewhere"}, b""), 9)) as endpoint:
        assert deliver(endpoint.url, ("a", 1)) == [0]
    assert [request.path for request in endpoint.requests] == [SECRET] * 10
    assert caplog.text.count(f"will retry posting incident a to the webhook: HTTP {status}") == 1
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("answer", "is_accepted"),
    [
        ({"code": 19002, "msg": "params error, msg_type need", "data": {}}, False),
        ({"errcode": 93000, "errmsg": "invalid webhook url s3cret"}, False),
        ({"errcode": 130101, "errmsg": "send too fast"}, False),
        ({"ok": False}, False),
        ({"StatusCode": 0, "code": 0, "msg": "success"}, True),
        ({"errcode": 0, "errmsg": "ok"}, True),
        ({"code": 200, "error": None}, True),
        ([1], True),
    ],
)
def test_an_error_in_the_body_of_a_200_is_no_delivery(answer, is_accepted, caplog):
    with Endpoint(at_first((200, {}, json.dumps(answer).encode()), 1)) as endpoint:
        deliver(endpoint.url, ("a", 1))
    assert len(endpoint.requests) == (1 if is_accepted else 2)
    assert "s3cret" not in caplog.text


def test_a_receiver_that_is_down_is_logged_without_its_address(caplog):
    assert deliver(f"http://127.0.0.1:{free_port()}", ("a", 1), patience=1) == []
    assert "will retry posting incident a to the webhook: ClientConnectorError" in caplog.text
    assert "127.0.0.1" not in caplog.text


def test_a_retry_keeps_its_incidents_order_and_holds_up_no_other():
    def answer(request):
        others_are_done = any(earlier.body == b'"b ended"' for earlier in request.server.requests)
        return (200 if b'"b' in request.body or others_are_done else 429), {"Retry-After": 1}, b""

    posts = [(about, f"{about} {event}") for about in "ab" for event in ("opened", "ended")]
    with Endpoint(answer) as endpoint:
        deliver(endpoint.url, *posts)
    assert endpoint.posts()[-2:] == ["a opened", "a ended"]
    assert endpoint.posts().count("a ended") == 1


def test_markup_and_mentions_stay_text():
    text = "<!channel> <@U1> @here <http://127.0.0.1|x> *b* &amp;\nCRITICAL"
    notice = Notice("id", "opened", text, finding(message=text, source=text, suspects=[{"text": text}]))
    slack, plain = slack_payload(notice, "http://127.0.0.1/rw/"), json_payload(notice, "http://127.0.0.1/rw/", "d")
    assert slack["mrkdwn"] is False
    assert len(slack["text"].splitlines()) == 4
    assert not any(markup in slack["text"] for markup in ("<", ">", "@here"))
    assert "&lt;!channel&gt;" in slack["text"]
    assert "&amp;amp;" in slack["text"]
    assert plain["run"] == plain["finding"]["message"] == text
    assert plain["text"].splitlines()[-1] == plain["url"]
    base, fragment = plain["url"].split("#")
    assert base == "http://127.0.0.1/rw/"
    assert parse_qs(fragment) == {"run": [text], "split": ["train"], "source": [text], "step": ["4"]}


MARKUP = [
    "[log in](http://127.0.0.1/x)",
    "![](x)",
    "**",
    "*",
    "_",
    "`",
    "```",
    "~~",
    "|",
    "#",
    "- ",
    "\\",
    " ",
    "a",
    "\n",
]


@given(st.lists(st.sampled_from(MARKUP), max_size=12).map("".join))
def test_a_receiver_that_reads_markdown_shows_an_error_as_it_was_typed(error):
    notice = Notice("id", "opened", "run", finding(message=f"Step 3: read_file raised {error} ({error})."))
    markdown = MarkdownIt("commonmark").enable(["strikethrough", "table"])
    _, line, _ = markdown.parse(slack_payload(notice, "http://127.0.0.1")["text"].splitlines()[1])
    assert [(part.type, part.content) for part in line.children] == [
        ("text", notice.finding.message.replace("\n", " "))
    ]
    assert "read_file" in line.content


def test_serve_posts_an_incident_and_closes_it_if_it_ended_while_down(tmp_path):
    samples = tmp_path / "samples.jsonl"
    append(samples, unscored(0, 256), *[healthy(step, 256) for step in range(1, 20)])
    with Endpoint() as endpoint, Deployment(tmp_path, env={"ROLLOUTWATCH_WEBHOOK_FILE": str(tmp_path / "url")}) as site:
        (tmp_path / "url").write_text(endpoint.url + SECRET + "\n")
        arguments = samples, "--data-dir", tmp_path / "data"
        first = serve(site, *arguments, "--public-url", "http://127.0.0.1/rw", "--log-level", "debug")
        append(samples, unscored(20, 256, error="TypeError: boom"))
        [opened] = endpoint.posts(1)
        kill_once_recorded(first)
        append(samples, *[healthy(step, 256) for step in range(21, 40)])
        serve(site, *arguments, "--webhook-format", "slack")
        _, ended = endpoint.posts(2)
    assert (opened["event"], opened["finding"]["check"]) == ("opened", "rollout_errors")
    assert (opened["id"], opened["page"]) == (opened["finding"]["incident"], True)
    assert opened["url"].startswith("http://127.0.0.1/rw/#run=")
    assert ended["text"].startswith(f"ENDED rollout_errors in {opened['run']} ({opened['id']})")
    assert "finding" not in ended
    assert len(endpoint.requests) == 2
    assert "s3cret" not in first.output()


@pytest.mark.parametrize("are_slow", [False, True])
def test_a_page_has_its_suspects_unless_they_are_slow_to_find(are_slow, tmp_path, monkeypatch):
    samples, saved, done = tmp_path / "samples.jsonl", tmp_path / "posted", threading.Event()
    crash = {"worker": "n7", "reward": None, "error": "TypeError: boom"}
    append(samples, [row | (crash if at % 3 == 0 else {"worker": "n1"}) for at, row in enumerate(healthy(0, 256))])
    append(samples, [{"event": "finish"}])
    FileMemory(saved, []).save(State(time.time() - 60))
    monkeypatch.setattr(notifier, "_SUSPECTS_SECONDS", 0.05 if are_slow else PATIENCE)
    if are_slow:
        monkeypatch.setattr(Suspects, "_work_out", lambda *_: done.wait() and (None, True))

    async def main():
        async with notifier.Notifier(store, endpoint.url, "json", FileMemory(saved, [])).posting("http://127.0.0.1"):
            return await asyncio.to_thread(endpoint.posts, 1)

    with Endpoint() as endpoint, Store.temporary(Config()) as store:
        FileFeed([samples], store).read_once()
        [post] = asyncio.run(main())
        done.set()
    assert [follower["check"] for follower in post["followers"]] == ["reward_missing"]
    suspects = [] if are_slow else ["Suspect: All 86 are on worker n7, which ran 34% of rollouts."]
    assert post["text"].splitlines()[1:-1] == [post["finding"]["message"], *suspects]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_post_that_waits_shows_in_the_metrics_and_outlives_a_restart_with_other_paths(stop, tmp_path):
    (tmp_path / "runs").mkdir(), (tmp_path / "more").mkdir(), (tmp_path / "link").symlink_to("runs")
    append(samples := tmp_path / "runs/samples.jsonl", healthy(0, 256, run="r"))
    with Endpoint(lambda _: (503, {}, b"")) as endpoint, Deployment(tmp_path) as site:
        first = serve(site, samples.parent, "--webhook", endpoint.url)
        append(samples, unscored(1, 256, run="r"), unscored(2, 256, run="r"))
        refused = endpoint.posts(1)[0]
        scrape = first.scrape()
        assert scrape.sum("webhook_undelivered") == scrape.sum("webhook_memory_up") == 1
        assert 0 <= time.time() - scrape.sum("webhook_oldest_undelivered_timestamp_seconds") < PATIENCE
        first.signal(stop)
        first.wait(PATIENCE)
        endpoint.requests, endpoint.answer = [], lambda _: (200, {}, b"")
        second = serve(site, tmp_path / "link", tmp_path / "more", "--webhook", endpoint.url)
        second.wait_for(1, "webhook_posts_total", outcome="delivered")
        assert second.scrape().sum("webhook_undelivered") == 0
    assert endpoint.posts() == [refused]


@pytest.mark.slow
def test_through_kafka_each_incident_pages_once_with_two_replicas_and_while_their_pods_are_replaced(
    broker, prefix, tmp_path
):
    def send(run, steps):
        produce(site, [json.dumps(row | {"run": run}).encode() for rows in steps for row in rows], run.encode())

    def pod(number):
        return site.exporter("--webhook", endpoint.url, "--data-dir", tmp_path / f"pod-{number}").ready()

    def breaks(run):
        send(run, [unscored(step, 64) for step in range(6, 9)])

    runs = "two replicas", "leader killed", "no pod", "afterwards"
    with Endpoint() as endpoint, Deployment(tmp_path, broker.address, prefix) as site:
        site.worker().ready()
        for run in runs:
            send(run, [healthy(step, 64) for step in range(6)])
        first = serve(site, "--webhook", endpoint.url, "--data-dir", tmp_path / "pod-1")
        second = pod(2)
        breaks("two replicas")
        first.wait_for(1, "webhook_posts_total")
        kill_once_recorded(first)
        breaks("leader killed")
        second.wait_for(1, "webhook_posts_total")
        second.signal(signal.SIGTERM)
        assert second.wait(PATIENCE) == 0
        breaks("no pod")
        pod(3), pod(4)
        endpoint.posts(3)
        breaks("afterwards")
        endpoint.posts(4)
    assert [(post["run"], post["event"]) for post in endpoint.posts()] == [(run, "opened") for run in runs]


def test_a_state_file_covers_downtime_and_a_hung_receiver_holds_up_nothing(tmp_path):
    samples = tmp_path / "samples.jsonl"
    append(samples, healthy(0))
    with Endpoint(lambda request: request.server.closing.wait() and None) as endpoint, Deployment(tmp_path) as site:
        arguments = samples, "--webhook", endpoint.url, "--webhook-state", tmp_path / "posted"
        serve(site, *arguments).kill()
        append(samples, unscored(1), healthy(2))
        second = serve(site, *arguments)
        assert endpoint.posts(1)[0]["event"] == "opened"
        append(samples, healthy(3))
        second.wait_for(4 * 32)
        second.signal(signal.SIGTERM)
        assert second.wait(PATIENCE) == 0
    assert "kept for the next start" in second.output()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--webhook", "ftp://127.0.0.1/s3cret"], "the webhook must be an http"),
        (["--webhook", "http://127.0.0.1:1/s3cret", "--webhook-state", __file__], "holds something else"),
    ],
)
def test_a_wrong_option_is_refused_without_the_url(arguments, complaint):
    result = command("serve", *arguments)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert "s3cret" not in result.stdout + result.stderr
