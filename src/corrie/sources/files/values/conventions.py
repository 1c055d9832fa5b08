"""Which decimal mark, and which order of day and month, each column of one file follows.

An option decides first, then the column's own values, then the file's other columns. Failing those,
`1.234` has a decimal point, unless semicolons separate the cells. Any other case is an error that
names the option to give.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from corrie.errors import DataError
from corrie.sources.files.options import FileOptions
from corrie.sources.files.values.parsing import ANY, Ambiguity
from corrie.sources.files.values.profiles import INTEGER, WIDE_INTEGER, ColumnProfile, Example

_MARKS = {".", ","}


def conventions_of(
    by_column: Mapping[str, ColumnProfile],
    options: FileOptions,
    separator: str | None,
    where: Callable[[int], str],
) -> dict[str, str]:
    """A column whose values contradict each other gets the convention of its first."""
    possible = {name: _possible(profile) for name, profile in by_column.items()}
    shown = {
        next(iter(found))
        for name, found in possible.items()
        if len(found) == 1 and _shows_convention(by_column[name])
    }
    chosen = dict.fromkeys(by_column, ANY)
    for name, found in possible.items():
        _check_currency(name, by_column[name], where)
        if not found:
            continue
        given = options.decimal if found & _MARKS else options.dates
        candidates = {given} if given else found if len(found) == 1 else found & shown
        if len(candidates) != 1:
            example = next(it for form, it in by_column[name].forms.items() if len(form.kinds) > 1)
            is_whole = by_column[name].target in (INTEGER, WIDE_INTEGER)
            if found != _MARKS or separator == ";" or ("," in example.text and not is_whole):
                raise _ambiguous(name, example, by_column[name], where)
            candidates = {"."}
        (chosen[name],) = candidates
    return chosen


def _check_currency(name: str, profile: ColumnProfile, where: Callable[[int], str]) -> None:
    signs = {form.sign: it for form, it in profile.forms.items() if len(form.sign) == 1}
    if len(signs) > 1:
        places = " and ".join(f"{it.text!r} in {where(it.row)}" for it in signs.values())
        raise DataError(f"{name} is {places}; give the currency a column of its own")


def _possible(profile: ColumnProfile) -> set[str]:
    possible: set[str] = set()
    for form in profile.forms:
        own = {convention for convention, _ in form.kinds} - {ANY}
        possible = possible & own or possible or own
    return possible


def _shows_convention(profile: ColumnProfile) -> bool:
    return any(
        len(form.kinds) == 1 and form.kinds[0][0] != ANY and form.ambiguity is Ambiguity.NONE
        for form in profile.forms
    )


def _ambiguous(
    name: str, example: Example, profile: ColumnProfile, where: Callable[[int], str]
) -> DataError:
    choices = (
        f"{'--decimal' if convention in _MARKS else '--dates'} {convention} for {plain}"
        for convention, (_, plain) in profile.target.read(example.text).readings.items()
    )
    return DataError(
        f"{name} is {example.text!r} in {where(example.row)}, which can be read in two ways, and "
        f"no other value tells which; give {' or '.join(choices)}"
    )
