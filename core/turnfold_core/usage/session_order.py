"""Which of a project's sessions are at work, and the order in which they are shown."""

from collections import defaultdict

from turnfold_core.store.sessions import StoredSession

# A session is at work while its last request is this close to the project's last.
AT_WORK_SECONDS = 180


def at_work(sessions: list[StoredSession]) -> list[StoredSession]:
    """The sessions with a recent request whose agents have not said that they are over."""
    cutoff = max((one.figures.seen_at for one in sessions), default=0) - AT_WORK_SECONDS
    return [one for one in sessions if one.figures.seen_at >= cutoff and not one.figures.has_ended]


def in_order(sessions: list[StoredSession]) -> list[StoredSession]:
    """Each session followed by its subagents: those in mid-turn, the others at work, the rest.

    Those in mid-turn go by when they set to work. By their last request, they would keep swapping.
    """
    working = {(one.project, one.id) for one in at_work(sessions)}

    def rank(family: list[StoredSession]) -> tuple[bool, bool, float]:
        live = [one for one in family if (one.project, one.id) in working]
        if any(not one.figures.is_between_turns for one in live):
            return True, True, family[0].figures.working_since
        return False, bool(live), max(one.figures.seen_at for one in family)

    return [one for family in sorted(_families(sessions), key=rank, reverse=True) for one in family]


def _families(sessions: list[StoredSession]) -> list[list[StoredSession]]:
    """Each session that no other started, followed by its subagents and theirs."""
    by_id = {one.id: one for one in sessions}
    families: defaultdict[str, list[StoredSession]] = defaultdict(list)
    for one in sorted(sessions, key=lambda one: one.figures.working_since):
        line = [one.id]
        while (parent := by_id[line[-1]].figures.parent_id) in by_id and parent not in line:
            line.append(str(parent))
        family = families[line[-1]]
        family.insert(len(family) if len(line) > 1 else 0, one)
    return list(families.values())
