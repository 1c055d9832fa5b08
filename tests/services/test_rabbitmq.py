import time

from corrie import Producer
from corrie.testing.helpers import Item, eventually, put_item
from tests.services.servers import Rabbit, new_name
from tests.services.suites import ConnectedAnnouncer
from tests.store.relay import Relay

SERVER = Rabbit


class TestAnnouncer(ConnectedAnnouncer):
    denial = "ACCESS_REFUSED"

    def test_an_idle_producer_keeps_its_connection(self, server, name, folder):
        def push(producer, relay):
            """Until one gets through, as a connection that is lost may take one with it."""
            versions = []

            def is_pushed():
                versions.append(b"%d" % put_item(producer, 1, new_name()))
                return any(version in piece for version in versions for piece in relay.sent)

            eventually(is_pushed)

        def keeps_it():
            with Relay(server.port) as relay:
                url = server.url(name, "heartbeat=1", relay.port)
                with Producer(folder, Item, announcer=url) as producer:
                    push(producer, relay)
                    time.sleep(4)  # The broker hangs up after two heartbeats are missed.
                    push(producer, relay)
            return sum(piece.startswith(b"AMQP") for piece in relay.sent) == 1

        # A pause of the machine can cost one try its connection. Without heartbeats, all lose it.
        eventually(keeps_it)
