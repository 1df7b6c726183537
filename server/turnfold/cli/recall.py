import re
import sys
from contextlib import closing, suppress
from pathlib import Path

import click

from turnfold.cli import terminal
from turnfold_core.folding.recall import Recall
from turnfold_core.protocol import RecallParams, RecallResult, UserError
from turnfold_core.runtime import paths
from turnfold_core.runtime.masking import printable
from turnfold_core.store import Store
from turnfold_core.view.view import ID_LENGTH

_SPAN_ID = re.compile(rf"[0-9a-fA-F]{{{ID_LENGTH}}}")


@click.command("recall")
@click.argument("words", nargs=-1, metavar="[ID | WORDS]")
@click.option("--id", "span_id", metavar="ID", help="A fold's id, to print its original.")
@click.option("--query", metavar="TEXT", help="Words to search the originals for.")
@click.option(
    "--offset", type=click.IntRange(0, 1 << 40), default=0, metavar="N", help="Where to go on."
)
@click.option("--all", "whole", is_flag=True, help="Print every page of the original.")
@terminal.project_option
@terminal.json_option
def command(
    words: tuple[str, ...],
    span_id: str | None,
    query: str | None,
    offset: int,
    whole: bool,
    folder: Path,
    as_json: bool,
) -> None:
    """Print the exact original of a fold, a page at a time, or search the originals.

    \b
    Examples:
      turnfold recall 3f9a1c07be
      turnfold recall connection refused
    """
    given = " ".join(words)
    if sum(map(bool, (given, span_id, query))) != 1:
        raise click.UsageError("give either an id or some words to search for")
    if _SPAN_ID.fullmatch(given):
        span_id = given
    params = RecallParams(id=span_id, query=None if span_id else query or given, offset=offset)
    project = str(paths.project_root(folder))
    try:
        result = _recall(project, params, whole and bool(span_id))
    except UserError:
        if not (nested := span_id and _project_below(project, span_id.lower())):
            raise
        result = _recall(nested, params, whole)
    if as_json:
        return terminal.show_json(result)
    is_exact = span_id and not sys.stdout.isatty()
    if is_exact:
        click.echo(result.text.encode(errors="surrogatepass"), nl=False)
    else:
        # A pipe may end in a terminal too, and only an original has to be exact.
        click.echo(printable(result.text).encode())
    if result.next_offset is not None:
        click.echo(f"\nThere is more: add --offset {result.next_offset}", err=True)
    return None


def _project_below(project: str, span_id: str) -> str | None:
    """A project below the folder that has the span, since `explain` lists those too."""
    store = Store(paths.store(), project, lambda _: None, read_only=True)
    with closing(store.database):
        holders = store.originals.projects_with(span_id)
    return next((one for one in holders if Path(one).is_relative_to(project)), None)


def _recall(project: str, params: RecallParams, whole: bool) -> RecallResult:
    """Recalls from the store. Where that is absent, or read-only as in a sandbox, it only reads."""

    def attempt(*, read_only: bool) -> RecallResult | None:
        store = Store(paths.store(), project, lambda _: None, read_only=read_only)
        with closing(store.database):
            if store.database.problem:
                return None
            recall = Recall(store, read_only=read_only)
            pages = [recall(params)]
            while whole and (offset := pages[-1].next_offset):
                pages.append(recall(RecallParams(id=params.id, offset=offset)))
            text = "".join(page.text for page in pages)
            result = RecallResult(text=text, next_offset=pages[-1].next_offset)
            return None if store.database.problem else result

    if paths.store().exists():
        with suppress(UserError):
            if result := attempt(read_only=False):
                return result
    result = attempt(read_only=True)
    assert result
    return result
