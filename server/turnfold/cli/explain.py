from pathlib import Path

import click
from rich.table import Table

from turnfold.cli import figures, project, terminal
from turnfold.cli.chart import Chart
from turnfold.cli.terminal import text
from turnfold_core.engine import Engine
from turnfold_core.protocol import ExplainParams, StatusParams, Stretch, TokenCounts, UserError


@click.command("explain")
@click.argument("session", required=False)
@click.option("--show", is_flag=True, help="Print the forms too.")
@terminal.project_option
@terminal.json_option
def command(session: str | None, show: bool, folder: Path, as_json: bool) -> None:
    """Show a session's last request: what was folded, what was kept, and why.

    SESSION is an id from `turnfold status`, or the start of one. It defaults to the first.

    \b
    Example:
      turnfold explain --show
    """

    folder, session_id = project.locate(folder, session)

    async def explain(engine: Engine) -> None:
        status = await engine.status(StatusParams(session_id=session_id))
        if not status.sessions:
            raise UserError(f"the session {session_id!r} has sent no request")
        [summary], params = status.sessions, ExplainParams(session_id=session_id)
        result = await engine.explain(params)
        spans = (await engine.list_spans(params)).spans if show else []
        if as_json:
            forms = {"spans": [span.to_json() for span in spans]} if show else {}
            return terminal.show_json({**summary.to_json(), **result.to_json(), **forms})
        about = [
            ("Session", summary.session_id),
            ("Prompt", summary.prompt),
            ("Model", summary.model),
            ("Strategy", summary.compression_model and summary.strategy),
            *figures.bill(summary.bill),
            ("Warning", summary.warning),
            ("Not folding", summary.reason),
        ]
        terminal.show(terminal.labelled(about))
        if len(result.calls) > 1:
            terminal.show("", Chart(result.calls))
        if result.stretches:
            saving = status.compaction.tokens_saved
            terminal.show("", _view(result.stretches, summary.tokens, saving))
        return terminal.show(*terminal.forms(spans))

    project.with_engine(folder, explain)


def _view(stretches: list[Stretch], total: TokenCounts, checkpoint_saving: int) -> Table:
    rows = terminal.table(">Messages", ">Tokens", ">Sent", "Form", "Why")
    rows.columns[3].no_wrap = True
    # Stretches tell only of folds in the history; the rest follows from the totals.
    fixed = total.before - checkpoint_saving - sum(one.tokens_before for one in stretches)
    edited = total.after - fixed - sum(one.tokens_after for one in stretches)
    if fixed:
        rows.add_row("", f"{fixed:,}", f"{fixed:,}", "kept", "the system prompt and tools")
    if checkpoint_saving:
        rows.add_row("", f"{checkpoint_saving:,}", "0", "", "what a checkpoint saves")
    for stretch in stretches:
        first, last = stretch.start + 1, stretch.end
        unfolded = "kept" if stretch.tokens_before else "added"
        rows.add_row(
            f"{first}-{last}" if first < last else str(last) if first == last else "",
            f"{stretch.tokens_before:,}",
            f"{stretch.tokens_after:,}",
            text(stretch.span_id, "cyan") if stretch.span_id else unfolded,
            text(stretch.why),
        )
    if edited:
        rows.add_row("", "", f"{edited:+,}", "", "other edits, such as zipped reasoning")
    difference = terminal.change(total.before, total.after)
    rows.add_row("all", f"{total.before:,}", f"{total.after:,}", difference, style="bold")
    return rows
