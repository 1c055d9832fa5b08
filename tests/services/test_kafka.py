from contextlib import closing

from corrie.store import Announcement
from corrie.store.backends import kafka
from corrie.testing.props import eventually
from tests.services.servers import Kafka
from tests.services.suites import ServerAnnouncer

SERVER = Kafka


class TestAnnouncer(ServerAnnouncer):
    def test_datasets_share_a_new_topic_and_hear_only_their_own_news(self, server, name):
        url, heard = f"kafka://127.0.0.1:{server.port}/{name}", []
        with (
            closing(kafka.KafkaAnnouncer(f"{url}#ours")) as ours,
            closing(kafka.KafkaAnnouncer(f"{url}#theirs")) as theirs,
        ):
            stop = ours.listen(heard.append)
            eventually(lambda: heard)
            theirs.announce(Announcement(1))
            ours.announce(Announcement(2))
            eventually(lambda: Announcement(2) in heard)
            stop()
        assert heard == [None, Announcement(2)]
