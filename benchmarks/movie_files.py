"""The catalog in the forms that each contender starts from, so that none times making it."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import msgspec

import corrie
from benchmarks.catalog import Actor, Movie, movies
from benchmarks.measuring import Figures

corrie.record(Movie, key="id")
corrie.record(Actor, key="id")

LOOKUPS = 1_000_000
_BATCH = 50_000


@dataclass(frozen=True)
class MovieFiles:
    folder: Path
    count: int

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def small_store(self) -> Path:
        return self.folder / "store-of-a-small-table"

    @property
    def tsv(self) -> Path:
        return self.folder / "movies.tsv"

    def write(self, *, arrow_only: bool = False) -> Figures:
        gc.disable()
        self.folder.mkdir(parents=True, exist_ok=True)
        catalog = movies(self.count)
        self._write_arrow(catalog)
        if not arrow_only:
            (self.folder / "movies.msgpack").write_bytes(msgspec.msgpack.encode(catalog))
            with self.tsv.open("w", encoding="utf-8") as out:
                out.writelines(map(_tsv_line, catalog))
        return {}

    def objects(self) -> list[Movie]:
        """Decoded from bytes, so that equal values are not one shared object."""
        gc.disable()
        content = (self.folder / "movies.msgpack").read_bytes()
        decoded = msgspec.msgpack.decode(content, type=list[Movie])
        gc.freeze()
        gc.enable()
        return decoded

    def lean_objects(self) -> Iterator[Movie]:
        """With every repeated value shared, as someone who is short of memory would load them."""
        seen: defaultdict[type, dict[Any, Any]] = defaultdict(dict)
        actors: dict[str, Actor] = {}

        def shared(value: Any) -> Any:
            return seen[type(value)].setdefault(value, value)

        gc.disable()
        with self.tsv.open(encoding="utf-8") as lines:
            for line in lines:
                key, title, year, rating, country, genres, studio, *cast = line[:-1].split("\t")
                for actor_id, name in zip(cast[::2], cast[1::2], strict=True):
                    if actor_id not in actors:
                        actors[actor_id] = Actor(int(actor_id), shared(name))
                yield Movie(
                    int(key),
                    *map(shared, (title, int(year), float(rating), country)),
                    shared(frozenset(map(shared, genres.split("|")))),
                    shared(studio),
                    [actors[actor_id] for actor_id in cast[::2]].copy(),  # With no spare room.
                )
        gc.freeze()
        gc.enable()

    def arrow(self) -> Any:
        import pyarrow as pa

        return pa.ipc.open_file(pa.OSFile(str(self.folder / "movies.arrow"))).read_all()

    def _write_arrow(self, catalog: list[Movie]) -> None:
        import pyarrow as pa

        actor = pa.struct({"id": pa.int64(), "name": pa.string()})
        schema = pa.schema(
            {
                "id": pa.int64(),
                "title": pa.string(),
                "year": pa.int64(),
                "rating": pa.float64(),
                "country": pa.string(),
                "genres": pa.list_(pa.string()),
                "studio": pa.string(),
                "cast": pa.list_(actor),
            }
        )
        with pa.ipc.new_file(str(self.folder / "movies.arrow"), schema) as out:
            for start in range(0, len(catalog), _BATCH):
                rows = msgspec.to_builtins(catalog[start : start + _BATCH])
                out.write_batch(pa.RecordBatch.from_pylist(rows, schema))


def random_keys(ids: list[int], count: int = LOOKUPS) -> list[int]:
    """Fresh ints, as a request would bring, not the objects that a dict already holds."""
    return [int(str(key)) for key in Random(3).choices(ids, k=count)]


def _tsv_line(movie: Movie) -> str:
    cells = [movie.id, movie.title, movie.year, movie.rating, movie.country]
    cells += ["|".join(sorted(movie.genres)), movie.studio]
    cells += [part for actor in movie.cast for part in (actor.id, actor.name)]
    return "\t".join(map(str, cells)) + "\n"
