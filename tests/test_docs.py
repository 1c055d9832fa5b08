"""The manual's Python examples run as written, a page at a time, in an empty folder."""

import ast
import re
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

import corrie
from corrie.cli import main
from corrie.extras import MissingExtra
from corrie.sources.live.running import sources_of
from tests.stored.manual import blocks_of, run_examples

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
COMMANDS = ROOT / "docs" / "cli.md"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [it for it in PAGES if blocks_of(it) and it not in (TUTORIAL, COMMANDS)],
    ids=lambda page: page.name,
)
def test_the_examples_of_a_page_run(page, tmp_path):
    run_examples(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in titles]


def test_each_step_of_the_tutorial_runs_by_itself(tmp_path):
    run_examples(TUTORIAL, tmp_path)
    assert len(corrie.log(tmp_path / "catalog")) == 3


def test_the_readme_names_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [it.name for it in PAGES[1:] if f"{it.relative_to(ROOT)})" not in readme] == []


def test_the_example_of_the_command_line_runs(tmp_path):
    assert '{"zip":"00501","town":"Holtsville","people":0}' in run_examples(COMMANDS, tmp_path)


def test_every_exported_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text()
    of_corrie, _, others = reference.partition("## Other packages")
    rows = {row[1]: row[0] for row in re.finditer(r"^\| \[?`(corrie[\w.]+)`.*", others, re.M)}
    seen, lacking = set(), []
    for path in ROOT.glob("src/corrie/**/*.py"):
        if export := re.search(r"^__all__ = (\[.*?\])", path.read_text(), re.DOTALL | re.M):
            module = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
            seen.add(module := module.removesuffix(".__init__"))
            for name in ast.literal_eval(export[1]):
                place = of_corrie if name in corrie.__all__ else rows.get(module, "")
                if f"{module}.{name}" not in rows and not re.search(rf"`{name}\b", place):
                    lacking.append(f"{module}.{name}")
    assert lacking == []
    assert seen == {"corrie", *rows}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=page.name)
        for page in PAGES
        for text in examples(page, "toml")
        if "database" in tomllib.loads(text)  # Any other is a fragment, and need only be TOML.
    ],
)
def test_a_config_in_the_manual_is_accepted(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The servers that it names are not to be called.
    for key, place in [("database", "rollups.db"), ("publish", "store")]:
        text = re.sub(rf'^{key} = "\w+://.*', f'{key} = "{place}"', text, flags=re.M)
    Path("config.toml").write_text(text)
    Path("none.jsonl").touch()
    result = CliRunner().invoke(main, ["collect", "config.toml", "none.jsonl"])
    assert result.exit_code == 0, result.output
    # Given a file, the command leaves the sources alone. Making one opens nothing.
    for source in tomllib.loads(text).get("sources", []):
        with suppress(MissingExtra):
            sources_of({"sources": [source]}, ())


def test_importing_corrie_loads_nothing_heavy():
    heavy = {"pyarrow", "numpy", "rich", "asyncio", "boto3", "duckdb", "psycopg", "redis"}
    heavy |= {"azure", "confluent_kafka", "grpc", "pika", "pyspark", "sqlite3", "starlette"}
    script = "import sys, corrie, corrie.cli; corrie.cli.main(['--help'], standalone_mode=False)"
    script += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert heavy.intersection(loaded) == set()
