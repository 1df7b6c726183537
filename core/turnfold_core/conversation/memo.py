"""A cache for what is worked out from a message, which lives exactly as long as the message.

Only module-level functions are cached. They can see nothing but their arguments, so a key that
holds every argument is complete.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

# By function: its other arguments on the last call, and its result. Only `memoized` looks inside.
Memos = dict[Callable[..., Any], tuple[tuple[Any, ...], Any]]


class HasMemos(Protocol):
    @property
    def memos(self) -> Memos: ...


Owner = TypeVar("Owner", bound=HasMemos)
P = ParamSpec("P")
T = TypeVar("T")


def memoized(function: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Keeps the last result with the first argument, until one of the other arguments differs."""

    @wraps(function)
    def cached(owner: Owner, /, *arguments: P.args, **named: P.kwargs) -> T:
        key = (*arguments, named) if named else arguments
        known = owner.memos.get(function)
        if known is None or known[0] != key:
            known = owner.memos[function] = (key, function(owner, *arguments, **named))
        result: T = known[1]
        return result

    return cached


def remembered(
    function: Callable[..., T], owners: Iterable[HasMemos], *arguments: object
) -> list[T | None]:
    """What a memoized function has kept with each owner for these arguments, if anything."""
    inner = function.__wrapped__  # type: ignore[attr-defined]
    kept = [owner.memos.get(inner) for owner in owners]
    return [known[1] if known and known[0] == arguments else None for known in kept]
