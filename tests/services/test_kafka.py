from contextlib import closing

from corrie.store import Announcement
from corrie.store.backends import kafka
from corrie.testing.helpers import eventually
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

    def test_a_listener_needs_no_right_on_a_group(self, server, name, caplog):
        heard = []
        with (
            server.allowing_only("group", "corrie", "describe_configs"),
            closing(kafka.KafkaAnnouncer(server.url(name))) as announcer,
        ):
            stop = announcer.listen(heard.append)
            eventually(lambda: heard)
            for version in range(1, 6):
                announcer.announce(Announcement(version))
                eventually(lambda version=version: Announcement(version) in heard)
            stop()
        assert heard == [None, *map(Announcement, range(1, 6))]
        assert "no announcements" not in caplog.text

    def test_a_listener_that_may_not_read_says_so_once(self, server, name, caplog):
        url, heard = f"kafka://127.0.0.1:{server.port}/{name}", []
        with closing(kafka.KafkaAnnouncer(url)) as announcer:
            announcer.announce(Announcement(1))
            with server.allowing_only("topic", name, "describe"):
                stop = announcer.listen(heard.append)
                eventually(lambda: len(heard) >= 3)
                stop()
        assert caplog.text.count("no announcements") == 1
        assert "TOPIC_AUTHORIZATION_FAILED" in caplog.text

    def test_a_partition_that_is_added_is_heard_from_its_start(self, server, name):
        from confluent_kafka import Producer
        from confluent_kafka.admin import NewPartitions

        url, heard, admin = f"kafka://127.0.0.1:{server.port}/{name}#ours", [], server.client()
        with closing(kafka.KafkaAnnouncer(url)) as announcer:
            stop = announcer.listen(heard.append)
            eventually(lambda: heard)
            admin.create_partitions([NewPartitions(name, 4)])[name].result()
            eventually(lambda: len(admin.list_topics(name, 20).topics[name].partitions) == 4)
            producer = Producer({"bootstrap.servers": f"127.0.0.1:{server.port}"})
            producer.produce(name, Announcement(7).encode(), b"ours", partition=3)
            assert producer.flush(20) == 0
            eventually(lambda: Announcement(7) in heard)
            stop()
        assert heard == [None, Announcement(7)]
