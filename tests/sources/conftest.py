from tests.cli.conftest import dump, publish, run

__all__ = ["dump", "publish", "run"]
