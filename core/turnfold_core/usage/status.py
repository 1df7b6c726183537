"""The status report, read from the store so that it covers other processes too."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from turnfold_core.handoff.reasons import DISABLED, OFF, PAUSED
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
from turnfold_core.store.calls import Spending
from turnfold_core.store.sessions import Figures, StoredSession
from turnfold_core.usage import money, session_settings
from turnfold_core.usage.session_settings import Folding
from turnfold_core.view.places import shortened

# A session is at work while its last request is this close to the project's last.
AT_WORK_SECONDS = 180
_NAME_CHARACTERS = 24
_WAS_OFF = "compression was off for the last request, and is on for the next"
_LAPSED = {OFF: _WAS_OFF, DISABLED: _WAS_OFF, PAUSED: "folding resumes with the next request"}


class Writer(NamedTuple):
    """How the compression model is doing."""

    problem: str | None = None  # why it cannot be called
    failure: str | None = None  # how its last call failed
    is_working: bool = False


class _State(NamedTuple):
    """What holds for a session now, whatever held for its last request."""

    folding: Folding
    is_paused: bool
    writer: Writer

    @property
    def obstacle(self) -> str | None:
        return self.folding.why_off or (PAUSED if self.is_paused else self.writer.problem)

    def reason(self, figures: Figures) -> str | None:
        return self.obstacle or _LAPSED.get(figures.reason or "", figures.reason)

    def warning(self, figures: Figures) -> str | None:
        """A warning that came of compression being off lapses when it is on again."""
        has_lapsed = figures.reason in (OFF, DISABLED) and not self.folding.why_off
        return None if has_lapsed else figures.warning


def report(services: Services, session_id: str | None, own_writer: Writer | None) -> Status:
    """Without a session: totals for the project, and the view of its current session.

    A watching sidecar has no writer of its own, and tells of the agents'.
    """
    store, settings = services.store, services.settings.current
    project = store.database.project
    sessions, at_work = _in_order(store.sessions.stored(session_id))
    nobody = StoredSession(session_id or "", project, Figures(reason="no request has come yet"))
    current = next(iter(sessions), nobody)
    state = _state_of(services, current)
    spending = store.calls.in_scope(session_id)
    by_family = money.by_family(spending)
    writers = [state.writer, *(_state_of(services, one).writer for one in at_work)]
    if own_writer:
        folding = session_settings.present(services.settings, {}, is_nested=False)
        state, writers = _State(folding, state.is_paused, own_writer), [own_writer]
    compress = CompressStatus(
        model=state.folding.model,
        strategy=state.folding.strategy,
        active=not state.obstacle,
        working=any(writer.is_working for writer in writers),
        reason=state.reason(current.figures),
        spans=len(current.figures.spans),
        tokens_saved=current.figures.span_saving,
        total_tokens_saved=money.totals_of(spending).tokens_saved,
    )
    warnings = [
        state.warning(current.figures),
        *(writer.problem or writer.failure for writer in writers),
        store.database.problem,
        *services.settings.problems,
    ]
    usage = store.calls.own_usage(session_id)
    scopes = {store.sessions.scope(session_id)}
    scopes |= {(one.project, None) for one in sessions if one.project != project}
    return Status(
        session_id=session_id,
        project=project or None,
        text=_status_line(compress),
        detail=" · ".join(
            _details(current, by_family[current.project, current.id], at_work, project)
        )
        or None,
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
            _summary(one, _state_of(services, one), by_family[one.project, one.id])
            for one in sessions
        ],
        settings_files={scope: str(path) for scope, path in services.settings.paths.items()},
    )


def _status_line(compress: CompressStatus) -> str:
    if compress.reason in _LAPSED:
        return "compress: paused" if compress.reason == PAUSED else "compress: off"
    if not compress.spans and compress.tokens_saved:
        return f"compress: old images left out, {short_count(compress.tokens_saved)} saved"
    if not compress.spans:
        return "compress: nothing folded yet" if compress.active else "compress: off"
    spans = "1 span" if compress.spans == 1 else f"{compress.spans} spans"
    return f"compress: {spans}, {short_count(compress.tokens_saved)} saved"


def short_count(count: int) -> str:
    if abs(count) < 1000:
        return str(count)
    return f"{count / 1e3:.1f}k" if abs(count) < 999_950 else f"{count / 1e6:.1f}M"


def _in_order(sessions: list[StoredSession]) -> tuple[list[StoredSession], list[StoredSession]]:
    """All the sessions, each followed by its subagents; and those of them that are at work.

    Those at work go by when they set to work. By their last request, they would keep swapping.
    """
    by_id = {one.id: one for one in sessions}
    families: defaultdict[str, list[StoredSession]] = defaultdict(list)
    for one in sessions:
        line = [one.id]
        while (parent := by_id[line[-1]].figures.parent_id) in by_id and parent not in line:
            line.append(str(parent))
        families[line[-1]].append(one)
    cutoff = max((one.figures.seen_at for one in sessions), default=0) - AT_WORK_SECONDS

    def rank(head: str) -> tuple[bool, float]:
        seen_at = max(one.figures.seen_at for one in families[head])
        is_at_work = seen_at >= cutoff
        return is_at_work, by_id[head].figures.working_since if is_at_work else seen_at

    ordered = [
        one
        for head in sorted(families, key=rank, reverse=True)
        for one in sorted(families[head], key=lambda o: (o.id != head, o.figures.working_since))
    ]
    return ordered, [one for one in ordered if one.figures.seen_at >= cutoff]


def _state_of(services: Services, session: StoredSession) -> _State:
    store, figures = services.store, session.figures
    is_nested = session.project != store.database.project
    folding = session_settings.present(services.settings, figures.settings, is_nested=is_nested)
    is_paused = (
        figures.reason == PAUSED
        if is_nested
        else store.pauses.covers(session.id, figures.parent_id)
    )
    writer = Writer()
    if not folding.why_off and folding.model == figures.compress_model:
        is_working = figures.working_until > time.time()
        writer = Writer(figures.compress_problem, figures.compress_failure, is_working)
    return _State(folding, is_paused, writer)


def _details(
    current: StoredSession, spending: list[Spending], at_work: list[StoredSession], project: str
) -> Iterator[str]:
    if (bill := money.bill_of(spending)) and round(bill.before - bill.after, 4):
        yield bill.text
    if any(one is not current and not one.figures.parent_id for one in at_work):
        yield f"“{shortened(current.figures.title or current.id, _NAME_CHARACTERS)}”"
    if current.project != project:
        yield f"in {Path(current.project).name}"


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


def _summary(session: StoredSession, state: _State, spending: list[Spending]) -> SessionSummary:
    """`spending` includes its subagents'."""
    figures, writer = session.figures, state.writer
    used = {name: value for name, (value, _, _) in figures.settings.items()}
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
        compression_model=used.get("model") if used.get("enabled") else None,
        strategy=used.get("strategy"),
        reason=state.reason(figures),
        warning=state.warning(figures) or writer.problem or writer.failure,
    )
