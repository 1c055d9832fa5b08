from dataclasses import dataclass

import pytest

import corrie
from corrie import Producer, UsageError, ValidationError
from corrie.store import MemoryStore
from corrie.validators import ChangedShare, CountChange, EachRecord, MinCount, NoNullKeys
from tests.producer.movies import Actor, Movie, files, fresh, movies, put


def is_titled(movie):
    return bool(movie.title)


def retitled(count):
    return movies(count, "b") + movies(100)[count:]


@pytest.mark.parametrize(
    ("rule", "at_the_limit", "beyond_it", "message"),
    [
        (
            MinCount(90),
            movies(90),
            movies(89),
            "Movie has 89 records, fewer than the minimum of 90",
        ),
        (MinCount(5, type=Actor), movies(5), movies(4), "Actor has 4 records"),
        (CountChange(0.07), movies(107), movies(108), "from 100 to 108 records.* more than 7%"),
        (CountChange(0.07, type="Movie"), movies(93), movies(92), "from 100 to 92"),
        (ChangedShare(added=0.02), movies(102, "b"), movies(103), "3 were added, more than 2%"),
        (ChangedShare(removed=0), movies(200, "b"), movies(99), "1 were removed"),
        (ChangedShare(modified=0.1), retitled(10), retitled(11), "11 were modified"),
        (EachRecord(Movie, is_titled), movies(1), [Movie(7, "")], "'is_titled' in the key 7"),
        (
            EachRecord("Movie", is_titled, message="titled"),
            movies(1),
            [Movie(700, "")],
            "'titled'.*700",
        ),
    ],
)
def test_a_rule_refuses_only_what_is_beyond_its_limit(rule, at_the_limit, beyond_it, message):
    with Producer(MemoryStore(), Movie, validators=[rule]) as producer:
        first = producer.publish(movies(100))
        with pytest.raises(ValidationError, match=message):
            producer.publish(beyond_it)
        assert producer.version == first < producer.publish(at_the_limit)


def test_null_keys_are_found_in_the_first_version_and_in_later_ones():
    @corrie.record(key=("shop", "item"))
    @dataclass
    class Price:
        shop: int | None
        item: str | None

    with Producer(MemoryStore(), Price, validators=[NoNullKeys()]) as producer:
        with pytest.raises(ValidationError, match=r"Price has a null in the key \(None, 'a'\)"):
            producer.publish([Price(None, "a")])
        producer.publish([Price(1, "a")])
        with pytest.raises(ValidationError, match=r"\(1, None\)"):
            put(producer, Price(1, None))


def test_a_predicate_sees_only_the_records_that_changed():
    seen = []
    rule = EachRecord(Movie, lambda movie: seen.append(movie.id) or True)
    with Producer(MemoryStore(), Movie, validators=[rule]) as producer:
        producer.publish(movies(3))
        put(producer, Movie(1, "b"), Movie(9, "new"))
    assert (sorted(seen[:3]), sorted(seen[3:])) == ([0, 1, 2], [1, 9])


def test_a_failure_names_every_broken_rule_and_writes_nothing(tmp_path):
    def says_no(old, new):
        return old is None

    def explains(old, new):
        if old is not None:
            yield from (f"{len(old[Movie])} before", f"{len(new[Movie])} after")

    def crashes(old, new):
        new[Movie][9]

    rules = [says_no, MinCount(5), explains, crashes, lambda old, new: old and "one message"]
    with Producer(tmp_path, Movie, validators=rules, heartbeat=None) as producer:
        producer.publish(movies(10))
        before = files(tmp_path)
        with pytest.raises(ValidationError) as caught:
            producer.publish(movies(2))
        assert files(tmp_path) == before
    starts = ["says_no refused", "Movie has 2", "10 before", "2 after", "crashes raised", "one m"]
    for failure, start in zip(caught.value.failures, starts, strict=True):
        assert failure.startswith(start) and failure in str(caught.value)


def test_a_rule_for_a_misspelt_type_fails_rather_than_passing_for_ever():
    with Producer(MemoryStore(), Movie, validators=[CountChange(0.1, type="Moive")]) as producer:
        with pytest.raises(ValidationError, match="there is no type Moive"):
            producer.publish(movies(1))
        assert producer.version is None


@pytest.mark.parametrize(
    "make", [ChangedShare, lambda: MinCount(Movie), lambda: CountChange(float("nan"))]
)
def test_a_rule_that_could_never_fail_is_refused(make):
    with pytest.raises(UsageError):
        make()


def test_a_dry_run_judges_beside_a_live_producer_and_writes_nothing(tmp_path):
    with Producer(tmp_path, Movie, heartbeat=None) as live:
        version = live.publish(movies(10))
        before = files(tmp_path)
        with Producer(tmp_path, Movie, dry_run=True, validators=[MinCount(5)], keep=1) as dry:
            with pytest.raises(ValidationError):
                dry.publish(movies(4))
            dry.publish(movies(6, "b"))
            assert (dry.last_cycle.counts["Movie"], len(dry.state[Movie])) == ((6, 10), 6)
        assert files(tmp_path) == before
        assert fresh(tmp_path).version == version < put(live, Movie(1, "b"))


def test_a_dry_run_creates_no_store(tmp_path):
    with Producer(tmp_path / "new", Movie, dry_run=True) as producer:
        producer.publish(movies(3))
    assert list(tmp_path.iterdir()) == []


def test_an_async_rule_is_refused_rather_than_always_passed():
    async def refuses(*given):
        return False

    class Refuser:
        __call__ = refuses

    for rule in (refuses, Refuser()):
        with pytest.raises(corrie.UsageError, match="a validator is never awaited"):
            Producer(MemoryStore(), Movie, validators=[rule])
    with pytest.raises(corrie.UsageError, match="a predicate is never awaited"):
        EachRecord(Movie, refuses)

    async def objects(old, new):
        yield "no"

    with (
        Producer(MemoryStore(), Movie, validators=[objects]) as producer,
        pytest.raises(corrie.ValidationError, match="objects is never awaited"),
    ):
        producer.publish(movies(1))
