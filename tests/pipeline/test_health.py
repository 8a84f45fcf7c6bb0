from rolloutwatch_stream.health import Health


def test_a_worker_is_live_while_its_position_advances_or_there_is_no_lag():
    health = Health(stuck_seconds=10)
    for now in range(0, 100, 5):
        health.observe({0: now, 1: 7}, {0: 1000, 1: 7}, now)
        assert health.why_not_live(now) is None
    health.observe({0: 95, 1: 7}, {0: 1000, 1: 7}, 110)
    assert "partitions 0," in health.why_not_live(110)


def test_an_outage_makes_it_unready_but_not_dead():
    health = Health(stuck_seconds=10)
    health.has_joined = True
    health.observe({0: None}, {0: 5}, 0)
    assert health.why_not_ready(1) is None
    health.observe_outage()
    assert (health.why_not_live(100), health.why_not_ready(100)) == (None, "Kafka is not answering")
