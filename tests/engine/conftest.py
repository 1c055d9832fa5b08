import pytest

import corrie


@pytest.fixture
def publish(tmp_path):
    """Publishes records, and returns the producer and the table of their class."""
    producers = []

    def publish(records, model=None):
        model = model or type(records[0])
        producer = corrie.Producer(tmp_path / f"store-{len(producers)}", model)
        producers.append(producer)
        producer.publish(records, type=model)
        return producer, producer.state[model]

    yield publish
    for producer in producers:
        producer.close()
