"""Which decimal mark, and which order of day and month, each column of one file follows.

An option decides. Without one the column's own values do, then the file's other columns. After
that `1.234` has a decimal point, except between semicolons. All else is asked, never guessed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from corrie.errors import DataError
from corrie.sources.files.options import FileOptions
from corrie.sources.files.spelling import ANY, Doubt
from corrie.sources.files.survey import INTEGER, Example, Survey

_MARKS = {".", ","}


def conventions_of(
    surveys: Mapping[str, Survey],
    options: FileOptions,
    separator: str | None,
    where: Callable[[int], str],
) -> dict[str, str]:
    """A column whose values contradict each other gets the convention of its first."""
    possible = {name: _possible(survey) for name, survey in surveys.items()}
    shown = {
        next(iter(found))
        for name, found in possible.items()
        if len(found) == 1 and _is_witness(surveys[name])
    }
    chosen = dict.fromkeys(surveys, ANY)
    for name, found in possible.items():
        _check_currency(name, surveys[name], where)
        if not found:
            continue
        given = options.decimal if found & _MARKS else options.dates
        settled = {given} if given else found if len(found) == 1 else found & shown
        if len(settled) != 1:
            example = next(it for form, it in surveys[name].forms.items() if len(form.kinds) > 1)
            is_whole = surveys[name].target is INTEGER
            if found != _MARKS or separator == ";" or ("," in example.text and not is_whole):
                raise _ambiguous(name, example, surveys[name], where)
            settled = {"."}
        (chosen[name],) = settled
    return chosen


def _check_currency(name: str, survey: Survey, where: Callable[[int], str]) -> None:
    signs = {form.sign: it for form, it in survey.forms.items() if len(form.sign) == 1}
    if len(signs) > 1:
        places = " and ".join(f"{it.text!r} in {where(it.row)}" for it in signs.values())
        raise DataError(f"{name} is {places}; give the currency a column of its own")


def _possible(survey: Survey) -> set[str]:
    possible: set[str] = set()
    for form in survey.forms:
        own = {convention for convention, _ in form.kinds} - {ANY}
        possible = possible & own or possible or own
    return possible


def _is_witness(survey: Survey) -> bool:
    return any(
        len(form.kinds) == 1 and form.kinds[0][0] != ANY and form.doubt is Doubt.NONE
        for form in survey.forms
    )


def _ambiguous(
    name: str, example: Example, survey: Survey, where: Callable[[int], str]
) -> DataError:
    choices = (
        f"{'--decimal' if convention in _MARKS else '--dates'} {convention} for {plain}"
        for convention, (_, plain) in survey.target.read(example.text).readings.items()
    )
    return DataError(
        f"{name} is {example.text!r} in {where(example.row)}, which can be read in two ways, and "
        f"no other value tells which; give {' or '.join(choices)}"
    )
