import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
JOB = """
import os, sys, main_job
assert sys.platform != "linux" and not hasattr(os, "posix_fadvise")
main_job.publish_and_follow()
main_job.collect()
"""


def test_the_main_job_needs_nothing_that_only_linux_has(tmp_path, monkeypatch):
    for folder in (HERE, HERE / "not_linux"):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    run = subprocess.run([sys.executable, "-c", JOB], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
