import subprocess
import sys

from tests.test_docs import ROOT, examples


def test_the_examples_of_the_page_run(spark, tmp_path, monkeypatch):
    """They are marked `py`, which keeps them from the tests that run without Spark."""
    script = "\n".join(examples(ROOT / "docs" / "spark.md", "py"))
    # The JVM has a working directory of its own.
    for folder in ("incoming", "checkpoint"):
        script = script.replace(f'"{folder}"', repr(str(tmp_path / folder)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    exec(script, {})
    assert (tmp_path / "checkpoint" / "commits" / "0").exists()


def test_without_pyspark_the_import_gives_the_command_that_installs_it():
    script = "import sys; sys.modules['pyspark'] = None; import corrie.spark"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "corrie.spark needs pyspark" in run.stderr
    assert 'pip install ".[spark]"' in run.stderr
