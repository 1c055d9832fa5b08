from dataclasses import make_dataclass

import corrie


def row_of(annotation, *more):
    return corrie.record(make_dataclass("Row", [("id", int), ("x", annotation), *more]), key="id")


def state_of(store):
    with corrie.Consumer(store, follow=False) as consumer:
        assert consumer.state.verify() == []
        return consumer.state


def publish(store, cls, records):
    with corrie.Producer(store, cls) as producer:
        return producer.publish(records)


def put(store, cls, *records):
    with corrie.Producer(store, cls) as producer:
        with producer.update() as update:
            update.put_all(records)
        return update.version


def values_in(store, model):
    """The field `x` of each record, as plain objects, in the order of the keys."""
    return [corrie.to_object(record.x) for _, record in sorted(state_of(store)[model].items())]


def record_counts(store):
    return {name: size.records for name, size in state_of(store).sizes().items()}
