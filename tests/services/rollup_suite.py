"""What holds for a rollup database on any server. A module that imports it gives `place`."""

import logging

from tests.services.servers import PASSWORD
from tests.stream.test_pipeline import COUNT, eventually, keys, total


def test_a_server_that_restarts_costs_no_event_and_no_password_is_shown(place, server, caplog):
    caplog.set_level(logging.DEBUG, "corrie")
    with place.open(COUNT, save_every=0.02) as pipeline:
        pipeline.add_all(keys(0, 5))
        pipeline.flush()
        with server.outage():
            pipeline.add_all(keys(0, 5))
            eventually(lambda: pipeline.metrics().failures)
    assert total(place) == 10
    assert "nothing is lost" in caplog.text
    assert PASSWORD not in caplog.text + repr(pipeline.metrics())
