"""The arguments and options that several commands share."""

from __future__ import annotations

import math
import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    _Parameter = click.ParamType[Any]
else:
    _Parameter = click.ParamType  # Older versions of Click take no type argument.

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class _Version(_Parameter):
    name = "version"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not re.fullmatch(r"[0-9]{1,19}", str(value)):
            self.fail(f"{value!r} is not a version; `corrie log` lists them", param, ctx)
        return int(value)


class _Duration(_Parameter):
    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> timedelta:
        match = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?)([smhdw])", str(value))
        if match is None:
            self.fail(f"{value!r} is not a duration such as 30s, 15m, 12h, 7d or 2w", param, ctx)
        return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])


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

store = click.argument("store")
version = click.option(
    "--version", type=VERSION, help="Read this version instead of the announced one."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
announcer = click.option("--announcer", metavar="URL", help="Also push the news to this channel.")
wait = click.option(
    "--wait", type=DURATION, default="0s", help="Wait this long for another producer to finish."
)
