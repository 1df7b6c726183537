"""Tells the user of sessions that their agent could not carry on without turnfold.

An agent compacts by the usage that the provider reports, which is the folded size. So its own
history can pass its window unnoticed, and fail only when turnfold is no longer there.
"""

import shlex
from collections.abc import Iterable
from contextlib import suppress

from turnfold.agents import AGENTS
from turnfold.agents.base import Agent
from turnfold.agents.generic import Generic
from turnfold.service.control import Service
from turnfold_core.runtime.masking import printable
from turnfold_core.usage.outgrown import OutgrownSession, outgrown_sessions

_NEARLY = 0.9


def of_agent(agent: Agent) -> list[str]:
    """Names each such session of an agent, and the way out."""
    return _named(one for one in outgrown_sessions() if one.agent == agent.title)


def among(session_ids: Iterable[str]) -> list[str]:
    wanted = set(session_ids)
    return _named(one for one in outgrown_sessions() if one.id in wanted)


def news_for(session_id: str, service: Service) -> str | None:
    """A warning for a prompt hook to show. It is given once, and again after each compaction."""
    told = service.folder / f"told-{session_id.encode().hex()[:200]}"
    if not (size := next(filter(None, map(_size, outgrown_sessions(session_id))), None)):
        told.unlink(missing_ok=True)
        return None
    with suppress(FileExistsError):
        told.touch(exist_ok=False)
        return (
            f"turnfold: unfolded, this session {size}. It works while it is folded. Run /compact"
            " before you go on with it without turnfold."
        )
    return None


def _named(sessions: Iterable[OutgrownSession]) -> list[str]:
    return [
        printable(f'Without turnfold, "{one.title}" in {one.project} {size}. {_way_out(one)}')
        for one in sessions
        if (size := _size(one))
    ]


def _size(session: OutgrownSession) -> str | None:
    window = _agent_of(session).chosen_window() or session.window
    if session.tokens < window * _NEARLY:
        return None
    verb = "has outgrown" if session.tokens > window else "nearly fills"
    return f"{verb} the agent's window ({session.tokens:,} tokens of {window:,})"


def _way_out(session: OutgrownSession) -> str:
    agent = _agent_of(session)
    resuming = agent.resuming(shlex.quote(session.id))
    return f"Resume it there with `turnfold run -- {resuming}`, and {agent.compacting}."


def _agent_of(session: OutgrownSession) -> Agent:
    return next((agent for agent in AGENTS.values() if agent.title == session.agent), Generic())
