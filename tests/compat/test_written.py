"""corrie still writes the very bytes that Java Hollow was seen to read. This needs no jar."""

import json

import pytest

import corrie
from tests.compat.dumps import dump, strict
from tests.compat.samples import SAMPLES, WRITTEN, record, write

each_sample = pytest.mark.parametrize("sample", SAMPLES)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def differences(one, other):
    one, other = files_in(one), files_in(other)
    return sorted({name for name, _ in one.items() ^ other.items()})


@each_sample
def test_the_bytes_are_those_that_java_read(sample, tmp_path):
    write(sample, tmp_path)
    assert not differences(tmp_path, WRITTEN / sample.__name__ / "store"), (
        "if the change is meant, set HOLLOW_JAR and run: python -m tests.compat.samples"
    )


@each_sample
def test_corrie_reads_from_them_what_java_did(sample):
    folder = WRITTEN / sample.__name__
    javas = {int(it): read for it, read in json.loads((folder / "java.json").read_text()).items()}
    with corrie.Consumer(folder / "store", follow=False, version=min(javas)) as consumer:
        for version in [*javas, *reversed(javas)]:
            assert dump(consumer.refresh(to=version)) == strict(javas[version])
            with corrie.Consumer(folder / "store", version=version) as fresh:
                assert dump(fresh.state) == strict(javas[version])


@each_sample
def test_java_still_reads_what_is_recorded(java, sample, tmp_path):
    record(java, sample, tmp_path)
    assert not differences(tmp_path, WRITTEN / sample.__name__)
