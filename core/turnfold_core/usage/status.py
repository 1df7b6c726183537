"""The status report, read from the store so that it covers other processes too."""

import time

from turnfold_core.handoff.reasons import DISABLED, OFF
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
from turnfold_core.store.sessions import Figures


def report(
    services: Services,
    session_id: str | None,
    *,
    problem: str | None = None,
    working: bool = False,
    watching: bool = False,
) -> Status:
    """Without a session: totals for the project, and the view of its latest session."""
    store, settings = services.store, services.settings.current
    scope = store.sessions.scope(session_id)
    sessions = store.sessions.figures(session_id)
    latest = next(iter(sessions.values()), Figures(reason="no request has come yet"))
    usage = store.sessions.usage(session_id)
    traces, stored_saving, prompt_saving = store.traces.totals(scope)
    zip_settings = settings.reasoning_zip
    is_zipping = zip_settings.enabled and zip_settings.mode != "disabled"
    model = settings.compress.model
    if watching:
        # An agent's sidecar may have a default model, keys and a login that this one lacks.
        if ("compress", "model") not in services.settings.origins:
            model = latest.compress_model
        problem = latest.compress_problem if latest.compress_model == model else None
        working = any(figures.working_until > time.time() for figures in sessions.values())
    off = DISABLED if not settings.compress.enabled else None if model else OFF
    last_reason = None if latest.reason in (OFF, DISABLED) else latest.reason
    compress = CompressStatus(
        model=model,
        strategy=settings.compress.strategy,
        active=not (off or problem),
        working=working,
        reason=off or problem or last_reason,
        spans=len(latest.spans),
        tokens_saved=latest.span_saving,
        total_tokens_saved=sum(figures.total_saved for figures in sessions.values()),
    )
    money = [f.money_saved for f in sessions.values() if f.money_saved is not None]
    problems = [latest.warning, problem, store.database.problem, *services.settings.problems]
    return Status(
        session_id=session_id,
        text="compress: off" if off else status_line(compress),
        warning=next(filter(None, problems), None),
        compress=compress,
        compaction=CompactionStatus(
            enabled=settings.compaction.enabled,
            checkpoints=len(store.checkpoints.ids(scope)),
            tokens_saved=latest.checkpoint_saving,
            usage=Usage.total(one for one in usage if one.feature == "compaction"),
        ),
        reasoning_zip=ReasoningZipStatus(
            enabled=zip_settings.enabled,
            footer=zip_settings.footer_status if is_zipping else None,
            reason=latest.zip_reason if is_zipping else None,
            traces=traces,
            stored_tokens_saved=stored_saving,
            prompt_tokens_saved=prompt_saving,
        ),
        usage=usage,
        net_saving=sum(money) - (Usage.total(usage).cost or 0) if money else None,
        sessions=[_summary(*session) for session in sessions.items()],
        settings_files={scope: str(path) for scope, path in services.settings.paths.items()},
    )


def status_line(compress: CompressStatus) -> str:
    if not compress.spans:
        return "compress: nothing folded yet" if compress.active else "compress: off"
    spans = "1 span" if compress.spans == 1 else f"{compress.spans} spans"
    return f"compress: {spans}, {short_count(compress.tokens_saved)} saved"


def short_count(count: int) -> str:
    if abs(count) < 1000:
        return str(count)
    return f"{count / 1e3:.1f}k" if abs(count) < 999_950 else f"{count / 1e6:.1f}M"


def _summary(session_id: str, figures: Figures) -> SessionSummary:
    return SessionSummary(
        session_id=session_id,
        model=figures.model,
        updated_at=figures.at * 1000,
        requests=figures.requests,
        spans=len(figures.spans),
        tokens=TokenCounts(before=figures.before, after=figures.after),
        total_tokens_saved=figures.total_saved,
        reason=figures.reason,
    )
