"""How commands print. Whatever came from a conversation or a file is shown as plain text."""

import io
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import click
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from turnfold_core.protocol import Span, Wire
from turnfold_core.runtime.masking import mask, printable

_ENDLESS = 1 << 20  # columns, in a pipe or a file

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead.")
project_option = click.option(
    "--project",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="A folder of the project, if not the current one.",
)


class _UnpaddedTable(Table):
    """A table whose lines end where their text does."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Without a title or a caption, a table renders as nothing but segments.
        padded = cast(Iterable[Segment], super().__rich_console__(console, options))
        for line in Segment.split_lines(padded):
            trimmed = Text.assemble(*((part.text, part.style or "") for part in line))
            trimmed.rstrip()
            yield Segments(trimmed.render(console, end="\n"))


def console(*, stderr: bool = False) -> Console:
    """A console that wraps lines only in a terminal."""
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else _ENDLESS
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style)


def unbroken(value: object, style: str = "") -> Text:
    """Text that only the terminal wraps, so that a path or a form in it can be copied."""
    return Text(printable(str(value)), style, no_wrap=True)


def show(*parts: RenderableType) -> None:
    screen = console()
    for part in parts:
        screen.print(part, soft_wrap=isinstance(part, Text) and bool(part.no_wrap))


def warn(message: str) -> None:
    console(stderr=True).print(text(f"Warning: {mask(message)}", "yellow"), soft_wrap=True)


def say(message: str) -> None:
    show(unbroken(message))


def show_json(report: Wire | Any, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(report.to_json() if isinstance(report, Wire) else report, indent=indent))


def table(*headings: str) -> Table:
    """A plain table. A heading that begins with `>` marks a column of figures."""
    made = _UnpaddedTable(box=None, pad_edge=False, header_style="bold", show_header=any(headings))
    for heading in headings:
        if heading.startswith(">"):
            made.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            made.add_column(heading, overflow="fold")
    return made


def labelled(rows: Iterable[tuple[str, object]]) -> Table:
    """A table of labels and values, without the rows that have no value."""
    made = table("", "")
    made.columns[0].no_wrap = True
    for label, value in rows:
        if value:
            made.add_row(text(label, "bold"), value if isinstance(value, Text) else text(value))
    return made


def forms(spans: Iterable[Span]) -> Iterable[RenderableType]:
    for span in spans:
        sizes = f"{span.tokens_before:,} to {span.tokens_after:,} tokens"
        place = f" ({span.place})" if span.place else ""
        yield from ("", text(f"Form {span.id}{place}: {sizes}, by {span.model}", "bold"))
        yield unbroken(span.form)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def change(before: float, after: float) -> Text:
    if round(after, 6) == round(before, 6) or not before:
        return text("0%")
    share = after / before - 1
    figure = f"{share:+.1%}" if abs(share) < 0.01 else f"{share:+.0%}"
    return text(figure, "green" if share < 0 else "red")
