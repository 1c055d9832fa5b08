import json
import shutil

import pytest
from pyspark.errors import StreamingQueryException

import corrie
from corrie.spark import lookup, sink
from corrie.stream import Rollup

TOTAL = Rollup("Total", measures={"n": "count()", "total": "sum(id)"})


class Stream:
    """A folder of JSON files, each of which is a batch."""

    def __init__(self, spark, place, folder):
        self.place, self.checkpoint, self.input = place, folder / "checkpoint", folder / "input"
        self.input.mkdir()
        reader = spark.readStream.schema("id long").option("maxFilesPerTrigger", 1)
        self.frame = reader.json(str(self.input))

    def write(self, *ids):
        lines = "".join(json.dumps({"id": it}) + "\n" for it in ids)
        (self.input / f"{len(list(self.input.iterdir()))}.json").write_text(lines)

    def run(self, rollup=TOTAL, dies_after_saving=None):
        """With a new pipeline, as after a restart. Returns the batches that Spark gave."""
        given = []
        with self.place.open(rollup) as pipeline:
            roll_up = sink(pipeline)

            def each(frame, batch_id):
                given.append(batch_id)
                roll_up(frame, batch_id)
                if batch_id == dies_after_saving:
                    raise OSError("the driver died")

            writer = self.frame.writeStream.foreachBatch(each).trigger(availableNow=True)
            writer.start(checkpointLocation=str(self.checkpoint)).awaitTermination()
        return given

    @property
    def total(self):
        [row] = self.place.rows("Total")
        return row["n"], row["total"]


@pytest.fixture
def stream(spark, place, tmp_path):
    return Stream(spark, place, tmp_path)


def test_a_batch_that_is_replayed_after_a_restart_counts_once(stream, caplog):
    stream.write(1, 2)
    assert stream.run() == [0]
    stream.write(10)
    with pytest.raises(StreamingQueryException, match="the driver died"):
        stream.run(dies_after_saving=1)
    assert stream.total == (3, 13)
    stream.write(100)
    assert stream.run() == [1, 2]
    assert stream.total == (4, 113)
    assert caplog.text.count("is counted already") == 1
    assert len(stream.place.query("SELECT * FROM corrie_positions")) == 1


def test_a_query_with_state_keeps_it_through_a_replay(stream):
    stream.frame = stream.frame.dropDuplicates(["id"])
    stream.write(1, 1, 2)
    with pytest.raises(StreamingQueryException, match="the driver died"):
        stream.run(dies_after_saving=0)
    stream.write(2, 3)
    assert stream.run() == [0, 1]
    assert stream.total == (3, 6)


def test_a_new_checkpoint_in_the_same_folder_is_no_replay(stream):
    stream.write(1, 2)
    assert stream.run() == [0]
    shutil.rmtree(stream.checkpoint)
    (stream.input / "0.json").unlink()
    stream.write(10)
    assert stream.run() == [0]
    assert stream.total == (3, 13)


def test_a_checkpoint_that_has_gone_back_stops_the_query(stream, tmp_path):
    stream.write(1)
    stream.run()
    shutil.copytree(stream.checkpoint, backup := tmp_path / "backup")
    stream.write(10)
    stream.write(100)
    stream.run()
    stream.checkpoint = backup
    with pytest.raises(StreamingQueryException, match=r"up to batch 2, and .* gone back to 1"):
        stream.run()
    assert stream.total == (3, 111)


def test_a_stream_is_looked_up_and_then_rolled_up(stream, tmp_path):
    with corrie.Producer(tmp_path / "places") as producer:
        producer.publish([{"id": 1, "land": "NO"}, {"id": 2, "land": "NO"}], type="P", key="id")
    with corrie.Consumer(tmp_path / "places") as consumer:
        stream.frame = lookup(stream.frame, consumer.state, "P").where("land IS NOT NULL")
    stream.write(1, 2, 3)
    stream.write(4)
    assert stream.run(Rollup("Land", by=["land"], measures={"n": "count()"})) == [0, 1]
    assert stream.place.rows("Land") == [{"land": "NO", "n": 2}]


def test_a_sink_is_refused_outside_a_query(spark, place):
    with place.open(TOTAL) as pipeline, pytest.raises(corrie.UsageError, match="use backfill"):
        sink(pipeline)(spark.range(1), 0)
