from tests.checks.runs import START, Run, pages, report, step


def paced(minutes, **fields):
    return [sample for number, at in enumerate(minutes) for sample in step(number, 8, time=START + 60 * at, **fields)]


def test_silence_goes_by_arrival_whatever_the_samples_say():
    run = Run(paced(range(-9000, -8995)))
    assert run.live(START + 600) == []
    [finding] = run.live(START + 601)
    assert (finding.check, finding.split, finding.last_step) == ("stalled", None, 4)
    assert run.send([{"event": "finish"}], START + 700).live(START + 9000) == []


def test_a_habitual_gap_raises_the_limit():
    run = Run(paced(range(-80, 1, 20)))
    assert run.live(START + 3500) == []
    assert pages(run.live(START + 3700)) == [("stalled", "warning", None)]


def test_a_phase_excuses_silence_until_it_expires():
    run = Run(paced([0])).send([{"event": "phase", "name": "checkpoint", "timeout": 1800}])
    assert run.live(START + 1799) == []
    assert "checkpoint" in run.live(START + 1801)[0].message


def test_a_stall_that_is_over_stays_in_the_list_but_a_resume_is_none():
    samples = paced([0, 1, 2, 3, 4, 200, 201])
    assert [(one.check, one.active, one.last_step) for one in report(samples)] == [("stalled", False, 4)]
    assert report([sample | {"attempt": int(sample["step"] > 4)} for sample in samples]) == []


def test_a_rollout_is_hung_only_while_its_producer_lives():
    heartbeat = {"event": "heartbeat", "worker": "w1", "running": 9, "oldest": [{"age": 1000, "id": "ro-7"}]}
    run = Run([*paced([0, 0, 0], duration=60), heartbeat])
    [finding] = run.live(START + 5)
    assert (finding.check, finding.examples[0]["id"]) == ("hung_rollouts", "ro-7")
    assert run.live(START + 60) == []
    assert Run([*paced([0, 0, 0], duration=400), heartbeat]).live() == []
