"""Messages and progress on stderr, tables on stdout. Users' text is never read as markup."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from dt_core.errors import events, log

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    return _CONTROL.sub("?", str(text))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix, style = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "red")}.get(
            record.levelno, ("", None)
        )
        messages.print(prefix + printable(record.getMessage()), style=style)


@contextmanager
def showing_messages(*, quiet: bool) -> Iterator[None]:
    handler, before = _Handler(), (log.level, log.propagate)
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]


class _EventHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        assert isinstance(record.args, dict)
        sys.stdout.write(json.dumps({"event": record.msg, **record.args}) + "\n")
        sys.stdout.flush()


def show_events() -> None:
    events.addHandler(_EventHandler())
    events.setLevel(logging.DEBUG)


@contextmanager
def progress_bar(name: str, *, quiet: bool) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; in a log file, a line for each further tenth once the work proves slow."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    live = messages.is_terminal and not quiet
    bar = Progress(
        *columns, TimeRemainingColumn(), TextColumn("left"),
        console=messages, transient=True, disable=not live, speed_estimate_period=3600,
    )  # fmt: skip
    task = bar.add_task(printable(name), total=None, start=False)

    def update(done: int, total: int) -> None:
        events.debug("progress", {"done": done, "total": total})
        bar.start_task(task)
        bar.update(task, completed=done, total=total)
        elapsed = bar.tasks[0].elapsed or 0
        if not live and 0 < done < total and elapsed > 10 and 10 * done // total > 10 * (done - 1) // total:
            log.info("%s: %d of %d done, about %.0f s left.", name, done, total, elapsed * (total - done) / done)

    if live:
        with bar:
            yield update
    else:
        yield update


def say(text: str = "") -> None:
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(printable(text))


def show_table(frame: Any) -> None:
    """Print a DataFrame. Numbers have three decimals, and no cell is cut short."""
    table = Table(box=None, pad_edge=False)
    for name, dtype in frame.dtypes.items():
        table.add_column(printable(name), justify="right" if dtype.kind in "iuf" else "left", overflow="fold")
    for row in frame.itertuples(index=False):
        table.add_row(*map(_cell, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:{'.1e' if 0 < abs(value) < 5e-4 else '.3f'}}" if value == value else "NA"
    return printable(value)
