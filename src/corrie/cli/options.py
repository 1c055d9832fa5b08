"""The arguments and options that several commands share."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from corrie.errors import UsageError
from corrie.runtime.durations import seconds_in
from corrie.tools.versions import find_version

if TYPE_CHECKING:
    _Parameter = click.ParamType[Any]
else:
    _Parameter = click.ParamType  # Older versions of Click take no type argument.


class _Version(_Parameter):
    name = "version"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        assert ctx is not None
        try:
            return find_version(ctx.params["store"], value)
        except UsageError as error:
            self.fail(str(error), param, ctx)


class _Duration(_Parameter):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> timedelta:
        if (seconds := seconds_in(str(value))) is None:
            self.fail(f"{value!r} is not a duration such as 30s, 15m, 12h, 7d or 2w", param, ctx)
        return timedelta(seconds=seconds)


class _Share(_Parameter):
    name = "share"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value)
        try:
            share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            share = math.nan
        # A bare 5 would allow 500%, where 5% was surely meant.
        if not 0 <= share <= (math.inf if text.endswith("%") else 1):
            self.fail(f"{value!r} is not a share such as 5% or 0.05", param, ctx)
        return share


VERSION, DURATION, SHARE = _Version(), _Duration(), _Share()

# It is parsed first, because a version such as `latest~1` is looked up in the store.
store = click.argument("store", is_eager=True)
version = click.option(
    "--version", type=VERSION, help="Read this version instead of the announced one."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
announcer = click.option(
    "--announcer", metavar="URL", help="Also push the announcement to this channel."
)
wait = click.option(
    "--wait", type=DURATION, default="0s", help="Wait this long for another producer to finish."
)
keep = click.option("--keep", type=click.IntRange(1), help="Keep the newest so many versions.")
keep_for = click.option("--keep-for", type=DURATION, help="Keep the versions younger than this.")
raw = click.option(
    "--raw", is_flag=True, help="In CSV, leave text that looks like a formula as is."
)
