import time

from corrie import Producer
from corrie.testing.helpers import Item, eventually, put_item
from tests.services.servers import Rabbit
from tests.services.suites import ConnectedAnnouncer

SERVER = Rabbit


class TestAnnouncer(ConnectedAnnouncer):
    denial = "ACCESS_REFUSED"

    def test_an_idle_producer_keeps_its_connection(self, server, name, folder, relay):
        def handshakes():
            return sum(piece.startswith(b"AMQP") for piece in relay.sent)

        with Producer(folder, Item, announcer=server.url(name, "heartbeat=1", relay.port)) as it:
            put_item(it, 1)
            eventually(handshakes)
            time.sleep(4)  # The broker hangs up after two heartbeats are missed.
            version = str(put_item(it, 2)).encode()
            eventually(lambda: any(version in piece for piece in relay.sent))
        assert handshakes() == 1
