import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

import corrie
from corrie import tools
from corrie.producer.model import stored_roots
from corrie.schema.schemas import Field, FieldType, ObjectSchema
from tests.type_checking import check_types

VECTORS = sorted(Path(__file__).parent.parent.glob("compat/vectors/*/store"))
READER = """
import corrie

class Movie:
    title: str

consumer = corrie.Consumer("movies", indexes={Movie: ["title", corrie.ByRange("year")]})
title: str = consumer.table(Movie)[1].title
"""
ODD_NAMES = ["class", "a b", "a_b", "9", "", "int", "__x__", "é", 'x"""\nraise SystemExit #\'']


def load(path, source):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    classes = [value for value in vars(module).values() if hasattr(value, "__dataclass_fields__")]
    return {corrie.schema.classes.type_name_of(cls): cls for cls in classes}


def odd_state(store):
    names = [name for name in ODD_NAMES if name]
    fields = tuple(Field(name, FieldType.LONG) for name in ODD_NAMES)
    schemas = {name: ObjectSchema(name, fields, ("a b",)) for name in names}
    with corrie.Producer(store, schemas=schemas) as producer:
        with producer.cycle() as cycle:
            for name in names:
                cycle.add_all([dict.fromkeys(ODD_NAMES, 1)], type=name)
        return producer.state


def state_of(store):
    return corrie.Consumer(store, follow=False).state


@pytest.mark.parametrize("vector", [*VECTORS, None], ids=lambda v: v.parent.name if v else "odd")
def test_the_classes_read_the_data_and_publish_it_again_as_no_change(vector, tmp_path):
    store = tmp_path / "store"
    state = odd_state(store) if vector is None else state_of(shutil.copytree(vector, store))
    classes = load(tmp_path / "generated.py", tools.python_source(state))
    roots = [classes[name] for name in sorted(stored_roots(state)) if name in classes]
    with corrie.Producer(store, *roots, dry_run=True, parts={}) as producer:
        with producer.update() as update:
            for root in roots:
                update.put_all(map(corrie.to_object, state[root].records()), type=root)
        assert producer.state.schemas == state.schemas
        assert list(tools.compare(state, producer.state)) == []


def test_the_classes_pass_mypy(tmp_path):
    states = [odd_state(tmp_path / "store"), *map(state_of, VECTORS)]
    paths = [tmp_path / f"generated_{number}.py" for number in range(len(states))]
    for path, state in zip(paths, states, strict=True):
        path.write_text(tools.python_source(state))
    paths.append(tmp_path / "reader.py")
    paths[-1].write_text(READER)
    check_types("--no-site-packages", *paths, corrie.__file__)
