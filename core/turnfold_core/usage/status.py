"""The status report, read from the store so that it covers other processes too."""

from turnfold_core.handoff.services import Services
from turnfold_core.protocol import (
    CompactionStatus,
    CompressStatus,
    ReasoningZipStatus,
    SessionSummary,
    Status,
    TokenCounts,
    Usage,
)
from turnfold_core.settings.layers import DEFAULT
from turnfold_core.settings.schema import BUILTIN
from turnfold_core.store.calls import Spending
from turnfold_core.store.sessions import Figures, SettingRow, StoredSession
from turnfold_core.usage import money, status_line
from turnfold_core.usage.session_order import at_work, in_order
from turnfold_core.usage.session_settings import Folding
from turnfold_core.usage.session_state import SessionState, WriterHealth, state_of

# An agent that `run` or `setup` connects folds with this unless a file says otherwise.
_NEXT_AGENTS = {"model": SettingRow(BUILTIN, DEFAULT, BUILTIN)}


def report(services: Services, session_id: str | None, own_writer: WriterHealth | None) -> Status:
    """A session's status; without one, the project's totals and its current session's view.

    A watching sidecar has no writer of its own, and tells of the agents'.
    """
    store, settings = services.store, services.settings.current
    project = store.database.project
    sessions = in_order(store.sessions.stored(session_id))
    elsewhere = 0 if session_id else store.sessions.count_elsewhere()
    awaits_session = not (sessions or session_id or own_writer)
    reason = status_line.no_session(elsewhere) if awaits_session else "no request has come yet"
    nobody = StoredSession(session_id or "", project, Figures(reason=reason, settings=_NEXT_AGENTS))
    current, working = next(iter(sessions), nobody), at_work(sessions)
    state = state_of(services, current)
    writers = [state.writer, *(state_of(services, one).writer for one in working)]
    if own_writer:
        state = SessionState(Folding.under(services.settings), state.is_paused, own_writer)
        writers = [own_writer]
    spending = store.calls.in_scope(session_id)
    by_family = money.by_family(spending)
    compress = CompressStatus(
        model=state.folding.model,
        strategy=state.folding.strategy,
        active=not state.obstacle,
        paused=state.is_paused,
        working=any(writer.is_working for writer in writers),
        reason=state.reason(current.figures),
        spans=len(current.figures.spans),
        tokens_saved=current.figures.span_saving,
        total_tokens_saved=money.totals_of(spending).tokens_saved,
    )
    warnings = [
        store.database.problem,
        state.warning(current.figures),
        *(writer.problem or writer.failure for writer in writers),
        *services.settings.problems,
    ]
    bill = money.bill_of(by_family[current.project, current.id])
    usage = store.calls.own_usage(session_id)
    scopes = {store.sessions.scope(session_id)}
    scopes |= {(one.project, None) for one in sessions if one.project != project}
    return Status(
        session_id=session_id,
        project=project or None,
        text=status_line.line(compress, awaits_session=awaits_session),
        detail=" · ".join(status_line.details(current, bill, working, project)) or None,
        warning=next(filter(None, warnings), None),
        compress=compress,
        compaction=CompactionStatus(
            enabled=settings.compaction.enabled,
            checkpoints=sum(len(store.checkpoints.ids(scope)) for scope in scopes),
            tokens_saved=current.figures.checkpoint_saving,
            usage=Usage.total(one for one in usage if one.feature == "compaction"),
        ),
        reasoning_zip=_reasoning_zip(services, session_id, current.figures),
        usage=usage,
        net_saving=money.net_saving(spending),
        bill=money.bill_of(spending),
        unpriced_models=money.unpriced_models(spending),
        providers=money.provider_records(spending),
        sessions=[
            _summary(one, state_of(services, one), by_family[one.project, one.id])
            for one in sessions
        ],
        sessions_elsewhere=elsewhere,
        settings_files={scope: str(path) for scope, path in services.settings.paths.items()},
    )


def _reasoning_zip(
    services: Services, session_id: str | None, figures: Figures
) -> ReasoningZipStatus:
    store, settings = services.store, services.settings.current.reasoning_zip
    traces, stored_saving, prompt_saving = store.traces.totals(store.sessions.scope(session_id))
    is_zipping = settings.enabled and settings.mode != "disabled"
    return ReasoningZipStatus(
        enabled=settings.enabled,
        footer=settings.footer_status if is_zipping else None,
        reason=figures.zip_reason if is_zipping else None,
        traces=traces,
        stored_tokens_saved=stored_saving,
        prompt_tokens_saved=prompt_saving,
    )


def _summary(
    session: StoredSession, state: SessionState, spending: list[Spending]
) -> SessionSummary:
    """One session's entry in the status. `spending` includes its subagents'."""
    figures, folding = session.figures, state.folding
    return SessionSummary(
        session_id=session.id,
        parent_session_id=figures.parent_id,
        project=session.project or None,
        prompt=figures.title or None,
        model=figures.model,
        updated_at=figures.at * 1000,
        requests=sum(one.totals.requests for one in spending if one.session_id == session.id),
        spans=len(figures.spans),
        tokens=TokenCounts(before=figures.before, after=figures.after),
        total_tokens_saved=money.totals_of(spending).tokens_saved,
        bill=money.bill_of(spending),
        agent=figures.agent,
        active=not state.obstacle,
        paused=state.is_paused,
        ended=figures.has_ended,
        compression_model=folding.model if folding.enabled else None,
        strategy=folding.strategy,
        reason=state.reason(figures),
        warning=state.warning(figures),
    )
