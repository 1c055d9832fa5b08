from dataclasses import replace
from types import SimpleNamespace

import pytest

import corrie
from tests.engine.films import ADA, BOB, CY, FILMS, Film


@pytest.fixture
def chain(tmp_path):
    """Four versions: all films; film 1 changed; Bob renamed; film 1 deleted and 6 added."""
    store, states = tmp_path / "store", []
    with corrie.Producer(store, Film) as producer:
        producer.publish(FILMS)
        states.append(producer.state)
        changed = replace(
            FILMS[0], rating=9.0, cast=[BOB, ADA], genres=frozenset({"epic"}), weeks={"fr": 5}
        )
        for puts, deletes in ([changed], []), ([replace(BOB, name="Rob")], []), ([], [1]):
            with producer.update() as update:
                for record in puts + [Film(6, "<b>Six</b>", cast=[CY])] * len(deletes):
                    update.put(record)
                update.delete_all(Film, deletes)
            states.append(producer.state)
    return SimpleNamespace(store=store, states=states, versions=[s.version for s in states])
