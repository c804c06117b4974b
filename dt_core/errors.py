"""Errors that are shown to users without a traceback, and the wording that they share."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

log = logging.getLogger("delineate")
events = logging.getLogger("delineate.events")  # for programs that follow a run: a name, and a dict
events.propagate = False


class DelineateError(Exception):
    """A problem whose message names the cause."""

    exit_status = 1


class InputError(DelineateError, ValueError):
    """The job, the data or the command is wrong."""

    exit_status = 2


class RunError(DelineateError, RuntimeError):
    """A valid job failed while it ran."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a place (a file, a JSON path, a subject) in front of errors raised inside."""
    try:
        yield
    except DelineateError as error:
        if place:
            error.args = (f"{place}: {error}",)
        raise


@contextmanager
def quietly() -> Iterator[None]:
    """For work that is repeated, and has said its piece."""
    before, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = before


def listing(values: Iterable[object], limit: int = 20) -> str:
    names = [str(value) for value in values]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more or "none"


def counted(count: object, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def suggestion(wrong: object, allowed: Iterable[object]) -> str:
    """The sentence `Did you mean "x"? `, or nothing when no name is close."""
    by_folded = {str(name).casefold(): name for name in allowed}
    close = difflib.get_close_matches(str(wrong).casefold(), by_folded, n=1, cutoff=0.65)
    return f'Did you mean "{by_folded[close[0]]}"? ' if close else ""


def unknown(kind: str, wrong: object, allowed: Iterable[object]) -> InputError:
    allowed = list(allowed)
    return InputError(f'there is no {kind} "{wrong}". {suggestion(wrong, allowed)}Choose from: {listing(allowed, 30)}.')


def shape_text(shape: Iterable[object]) -> str:
    return " × ".join(str(size) for size in shape)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'this job needs {error.name}. In the toolbox\'s folder, run: python -m pip install ".[{extra}]"'
        ) from error
