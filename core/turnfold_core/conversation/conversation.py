"""A list of messages as steps and turns, with the sizes and keys of its spans."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from xxhash import xxh3_128_hexdigest

from turnfold_core.conversation.message import Message, Role


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Message]  # without the leading system messages
    fixed_tokens: int  # of those, the system prompt and the tools

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate([message.tokens for message in self.messages], initial=0))

    @property
    def tokens(self) -> int:
        return self.fixed_tokens + self._ends[-1]

    def size(self, span: range) -> int:
        return self._ends[span.stop] - self._ends[span.start]

    @cached_property
    def _user_ends(self) -> list[int]:
        return list(accumulate([message.user_tokens for message in self.messages], initial=0))

    def foldable_size(self, span: range) -> int:
        """Without what stands in the user's role."""
        return self.size(span) - self._user_ends[span.stop] + self._user_ends[span.start]

    def __getitem__(self, span: range) -> Sequence[Message]:
        return self.messages[span.start : span.stop]

    @cached_property
    def keys(self) -> list[bytes]:
        return [message.key for message in self.messages]

    def chain(self, length: int) -> str:
        """The key of the first `length` messages."""
        return xxh3_128_hexdigest(b"|".join(self.keys[:length]))

    def span_key(self, span: range) -> str:
        """The same in every format, since it ignores how parts are grouped into messages."""
        return xxh3_128_hexdigest(b"".join(self.keys[span.start : span.stop]))

    @cached_property
    def opening(self) -> int:
        """How many messages come before the first reply."""
        replies = (at for at, m in enumerate(self.messages) if m.role is Role.ASSISTANT)
        return next(replies, len(self.messages))

    @property
    def last_reply(self) -> int:
        """Where the last assistant message is; 0 without one."""
        backwards = range(len(self.messages) - 1, 0, -1)
        return next((at for at in backwards if self.messages[at].role is Role.ASSISTANT), 0)

    @cached_property
    def replies(self) -> list[int]:
        """Where each model call's reply begins."""
        is_reply = [message.role is Role.ASSISTANT for message in self.messages]
        return [at for at, pair in enumerate(pairwise([False, *is_reply])) if pair == (False, True)]

    @cached_property
    def _outline(self) -> tuple[list[int], list[int]]:
        return _outline(self.messages)

    @property
    def cuts(self) -> list[int]:
        """Where history can be cut without parting a call from its result or its reasoning."""
        return self._outline[0]

    @cached_property
    def turns(self) -> list[range]:
        """The last one is in progress."""
        return [range(*ends) for ends in pairwise([*self._outline[1], len(self.messages)])]

    def turn_at(self, at: int) -> range:
        """The turn that holds a message."""
        return self.turns[bisect_right(self.turns, at, key=lambda turn: turn.start) - 1]

    def step_at(self, at: int) -> range:
        """The step that holds a message."""
        after = bisect_right(self.cuts, at)
        return range(self.cuts[after - 1], self.cuts[after])

    def cuts_in(self, span: range) -> list[int]:
        return self.cuts[bisect_left(self.cuts, span.start) : bisect_right(self.cuts, span.stop)]

    def steps(self, span: range) -> list[range]:
        return [range(*ends) for ends in pairwise(self.cuts_in(span))]

    def foldable(self, span: range) -> list[range]:
        """The stretches of `span` that lie between its pinned steps."""
        if not any(message.pinned for message in self[span]):
            return [span] if span else []
        stretches: list[range] = []
        for step in self.steps(span):
            if any(message.pinned for message in self[step]):
                continue
            joins = stretches and stretches[-1].stop == step.start
            stretches.append(range(stretches.pop().start, step.stop) if joins else step)
        return stretches

    @property
    def between_turns(self) -> bool:
        """Whether this ends with a prompt that follows an assistant message without calls."""
        prompted = False
        for message in reversed(self.messages):
            if message.role is Role.TOOL or message.calls:
                return False
            if message.role is Role.ASSISTANT:
                break
            prompted |= message.is_prompt
        return prompted


def _outline(messages: Sequence[Message]) -> tuple[list[int], list[int]]:
    """The cuts, and those of them that begin a turn."""
    user, assistant, state = Role.USER, Role.ASSISTANT, Role.STATE
    cuts, turns = [0], [0]
    called_at: dict[str, int] = {}
    answered = False  # whether the turn so far has a reply
    for at, message in enumerate(messages):
        role, before = message.role, messages[at - 1]
        if role is user:
            if message.is_prompt and answered and not (before.answers and message.may_be_hosts):
                start = at
                while messages[start - 1].role is user and not messages[start - 1].is_tool_media:
                    start -= 1
                if cuts[-1] < start:
                    cuts.append(start)
                turns.append(start)
                answered = False
            elif at and before.role is state:
                cuts.append(at)
        elif role is assistant or role is state:
            if at and not before.holds_next and (role is state or before.role is not role):
                cuts.append(at)
            answered |= role is assistant
        for call in message.calls:
            called_at[call] = at
        for call in message.answers or message.hosted_answers:
            start = called_at.get(call, at - 1)
            while cuts[-1] > max(start, 0):
                if cuts.pop() == turns[-1]:
                    turns.pop()
    return [*cuts, len(messages)], turns
