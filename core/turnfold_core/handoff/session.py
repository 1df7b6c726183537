"""A session, as the features see it."""

from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Session:
    """There is one for each `sessionId` that this process serves."""

    id: str
    _topics: set[object] = field(default_factory=set)

    def first_time(self, *topic: object) -> bool:
        """True once for each topic, so that a warning is not repeated."""
        is_new = topic not in self._topics
        self._topics.add(topic)
        return is_new
