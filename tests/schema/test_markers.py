import subprocess
import sys

import pytest

from corrie import Float32, Vector
from corrie.errors import SchemaError

PROGRAM = """
from dataclasses import dataclass
from typing import assert_type
from corrie.schema.markers import Float32, Inline, Int32, Vector, record

@record(key="id")
@dataclass
class Movie:
    id: Int32
    score: Float32
    code: Inline[str]
    taste: Vector[Float32, 128]

@record
@dataclass
class Bare:
    id: int

movie = Movie(1, 0.5, "a", [0.0] * 128)
assert_type((movie.id, movie.score, movie.code), tuple[int, float, str])
assert_type(record(Bare, key="id")(1), Bare)
assert_type(record(key="id")(Bare)(1), Bare)
"""


def test_markers_satisfy_a_type_checker(tmp_path):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c", PROGRAM]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("arguments", [Float32, (str, 3), (Float32, 0), (Float32, "3")], ids=str)
def test_a_vector_needs_a_type_of_number_and_a_length(arguments):
    with pytest.raises(SchemaError, match=r"as in Vector\[Float32, 128\]"):
        Vector[arguments]
