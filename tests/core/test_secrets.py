"""No text carries a credential past the batcher, and ordinary names pass it untouched. Every secret here is made up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rolloutwatch as rw
from rolloutwatch_core.formats.batching import batches_of
from rolloutwatch_core.schema import limits
from rolloutwatch_core.schema.coerce import safe_name, safe_names
from rolloutwatch_core.schema.events import parse_entry
from rolloutwatch_core.schema.secrets import scrub
from tests.core.folding import Lane
from tests.support import emitted, only_run, write_jsonl

LEAKS = [
    "http://svc:hunter2@judge-2/v1",
    "401 from judge, api_key=hunter2",
    "https://judge/v1?key=hunter2&n=1",
    "HF_TOKEN=hunter2",
    "password: hunter2",
    "Authorization: Basic hunter2",
    "sent Bearer hunter2hunter2",
    "login --token hunter2",
    "serve --api-key 'my hunter2' --port 1",
    "Command '['login', '--password', 'hunter2']' returned 1",
    "curl -u bob:hunter2 http://judge",
    "['curl', '--user', 'bob:hunter2']",
    "docker login -u bob -p hunter2",
    "sk-proj-hunter2hunter2hunter2",
    "https://hooks.slack.com/services/T1/B1/hunter2",
    "x" * 170 + " https://bob:hunter2hunter2hunter2hunter2@example.com",
]
ORDINARY = """max_tokens|token_limit|max_tokens=4096|max_token=512|eos_token=<eos>|token:17|sort_key=name|monkey:12
|--max-tokens 512|--tokenizer gpt2|python -u train.py|basic arithmetic|sk-learn-12345678|task-0123456789abcdef0123
|hf-internal-testing/tiny|da39a3ee5e6b4b0d3255bfef95601890afd80709|0b9e4c1e-7f0a-4c55-9d0e-3a1f5b6c7d8e|pass@8|pass_rate
|node-7:4711|http://judge-1:8000/v1|registry/image@sha256:9f86d081884c7d659a2f|secret_santa|asiapacificregion001
|reward/signature_ok|password-reset-task""".replace("\n", "").split("|")


def everywhere(text):
    texts = "run attempt split source id group cause rollout_stop_reason stop_reason worker task reward_status error"
    names = {"extras": {text: 1}, "tools": {text: {"calls": 1}}, "timings": {text: 1}, "tags": {text: text}}
    place = dict.fromkeys(("run", "attempt", "split", "source"), text)
    return [
        dict.fromkeys(texts.split(), text) | names,
        {"event": "start", **place},
        {"event": "heartbeat", "worker": text, "oldest": [{"age": 1, "id": text, "split": text, "source": text}]},
        {"event": "phase", "name": text},
        {"event": "signals", "attempt": text, "values": {text: 1}},
        {"event": "finish", "run": text},
    ]


@pytest.mark.parametrize("text", LEAKS)
def test_no_field_or_event_carries_a_secret(text):
    assert "hunter2" not in repr(batches_of(map(parse_entry, everywhere(text)), text))


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_names_stay_as_they_are(name):
    assert safe_name(name) == name


def test_a_tag_that_is_named_as_a_secret_loses_its_value():
    tags = {"api_key": "hunter2", "HF_TOKEN": "hunter2", "eos_token": "</s>", "cache_key": "k7"}
    [batch] = batches_of([parse_entry({"tags": tags})], "run")
    assert [text[:9] for text in batch.added.columns["tags"].texts] == ["[redacted", "[redacted", "</s>", "k7"]


def test_every_way_in_scrubs_alike_and_keeps_groups_and_sources_apart(log_dir, tmp_path):
    rows = [
        {"run": "run", "source": f"token=hunter2{n // 8}", "group": f"--token hunter2{n // 2}", "reward": n // 2}
        for n in range(16)
    ]
    rw.emit(*rows)
    dumped = only_run(write_jsonl(tmp_path / "rows.jsonl", rows))
    for run in emitted(log_dir), Lane().send_json(rows).run():
        assert run["steps"] == dumped["steps"]
    [step] = dumped["steps"]
    assert (len(step["sources"]), step["metrics"]["group/zero_variance/count"]) == (2, 8)
    assert "hunter2" not in json.dumps(dumped)


def test_the_reason_for_a_rejection_holds_no_secret():
    lane = Lane().send_json([{"step": "pwd=hunter2"}, {"event": "phase", "state": "pwd=hunter2"}])
    assert len(reasons := lane.partition.cursor.rejections) == 2
    assert "hunter2" not in repr(reasons)


@given(st.lists(st.lists(st.sampled_from(LEAKS + ORDINARY), min_size=1, max_size=3).map(" ".join), max_size=5))
def test_many_names_are_scrubbed_as_each_is_and_fit_their_cap(texts):
    names = [text[: limits.MAX_NAME_LENGTH] for text in texts]
    safe = safe_names(names)
    assert safe == list(map(safe_name, names))
    assert len(set(safe)) == len(set(names))
    assert all(len(name) <= limits.MAX_NAME_LENGTH for name in safe)


@pytest.mark.parametrize("text", LEAKS)
def test_scrubbing_again_changes_nothing(text):
    assert safe_name(safe_name(text)) == safe_name(text)
    assert scrub(scrub(text)) == scrub(text)
