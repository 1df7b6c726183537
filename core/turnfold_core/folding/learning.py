"""Corrects what is assumed about a provider from what it answers.

No hosted provider publishes its tokenizer, its exact limits or how long it really keeps a cache,
and some details of clearing are undocumented. So each reply is compared with what was expected.
"""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from http import HTTPStatus
from typing import Any

from turnfold_core.conversation.message import digest
from turnfold_core.formats import anthropic_clearing, openai_cache
from turnfold_core.formats.errors import Cause, cause_of, message_of, sizes_in
from turnfold_core.formats.replies import FINISHED, Reply
from turnfold_core.handoff.requests import Sent
from turnfold_core.handoff.services import Services
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.lessons import Lessons
from turnfold_core.store.database import StoreBusy
from turnfold_core.view.clearing import cleared_calls
from turnfold_core.view.view import CLEARING, MARKERS

_REMEMBERED_SECONDS = 7 * 86400  # limits and features change, with a plan or an upgrade
_SMALLEST_SAMPLE = 1000  # tokens; below that, the provider's own additions dominate
_RATIOS = (0.9, 3.0)  # a count outside these is of a request that was cut short, or run twice
_FADING = 0.8  # of a sample's weight, with each later one
_WORTH_STORING = 0.02  # a change of the ratio
_UNSTATED_LIMIT = 0.75  # of a request that was refused without a figure
_MISSES = 3  # in a row, before the cache is believed not to hold
_CACHED_TOKENS = 4096  # the most that any provider needs before it caches


class Learner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._lessons: dict[str, Lessons] = {}
        self._misses: Counter[tuple[str, str]] = Counter()

    def informed(self, endpoint: Endpoint) -> Endpoint:
        if (key := _key(endpoint)) not in self._lessons:
            self._lessons[key] = Lessons(**self._services.store.lessons.get(key))
        lessons = self._lessons[key]
        if lessons.since and time.time() - lessons.since > _REMEMBERED_SECONDS:
            lessons = self._lessons[key] = Lessons(lessons.token_ratio, lessons.sample_tokens)
        return replace(endpoint, lessons=lessons)

    def from_reply(self, sent: Sent, reply: Reply) -> None:
        usage, endpoint = reply.usage, self.informed(sent.received.endpoint)
        reported = usage.all_input_tokens
        expected = _expected_clearing(sent)
        # Only a whole reply is sure to hold `applied_edits`.
        if expected and reply.stop == FINISHED and not 0 < reply.cleared_results <= expected:
            how = "cleared more than was asked" if reply.cleared_results else "ignored it"
            return self._stop_using(CLEARING, endpoint, how)
        if not reported or reply.ran_tools or sent.request.tokens < _SMALLEST_SAMPLE:
            return None
        self._calibrate(endpoint, reported, sent.request.tokens)
        if reported > (endpoint.lessons.input_limit or reported):
            self._learn(endpoint, input_limit=None)
        if not sent.received.is_side:
            self._check_cache(sent, endpoint, usage.cache_read_tokens / reported, bool(expected))
        return None

    def from_refusal(self, sent: Sent, status: int, error: object) -> bool:
        """Whether something was learnt that would change the request."""
        endpoint, request = self.informed(sent.received.endpoint), sent.request
        text, cause = message_of(error), cause_of(error)
        counted, limit = sizes_in(error)
        is_too_many_bytes = status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and not limit
        if cause is Cause.THROTTLED:
            return False
        if is_too_many_bytes:
            self._learn(endpoint, byte_limit=int(request.size_in_bytes * _UNSTATED_LIMIT))
        elif cause is Cause.OVERFLOW and request.tokens >= _SMALLEST_SAMPLE:
            if counted:  # which outweighs every earlier sample
                self._calibrate(replace(endpoint, lessons=Lessons()), counted, request.tokens)
            size = request.tokens * self.informed(endpoint).token_ratio
            # If the request seemed to be under the stated limit, our count missed something.
            limit = limit if limit and limit < size else int(size * _UNSTATED_LIMIT)
            self._learn(endpoint, input_limit=limit)
        elif _expected_clearing(sent) and anthropic_clearing.is_refused(text):
            self._stop_using(CLEARING, endpoint, f"refused it ({text})")
        elif sent.view.folds and not sent.replayed.markers and openai_cache.BREAKPOINT in text:
            self._stop_using(MARKERS, endpoint, f"refused it ({text})")
        else:
            return False
        return True

    def _calibrate(self, endpoint: Endpoint, reported: int, counted: int) -> None:
        """A larger request counts for more, since it is nearer the limit that matters."""
        known, (lowest, highest) = endpoint.lessons, _RATIOS
        measured = min(max(reported / counted, lowest), highest)
        sample = max(counted, int(known.sample_tokens * _FADING))
        ratio = endpoint.token_ratio + (measured - endpoint.token_ratio) * counted / sample
        key = _key(endpoint)
        self._lessons[key] = replace(self._lessons[key], token_ratio=ratio, sample_tokens=sample)
        if not known.token_ratio or round(ratio / _WORTH_STORING) != round(
            known.token_ratio / _WORTH_STORING
        ):
            self._store(key)

    def _check_cache(self, sent: Sent, endpoint: Endpoint, share: float, is_clearing: bool) -> None:
        """`share` is the part of the request that the provider read from its cache."""
        request, received = sent.request, sent.received
        terms, idle = endpoint.cache_terms(sent.replayed), received.idle_seconds
        is_changed = sent.view.balance.calls == len(sent.replayed.replies) + 1
        history = request.size(range(request.last_reply))
        if terms.read == terms.write or history < _CACHED_TOKENS or not idle:
            return
        # Other sessions keep the system prompt cached, so only what follows it is evidence.
        read = share * request.tokens - request.fixed_tokens
        is_guess = not sent.replayed.markers  # a marker states its lifetime
        if idle >= terms.seconds:
            if is_guess and read > _CACHED_TOKENS:
                self._learn(endpoint, cache_seconds=2 * idle)
        elif is_changed:
            return  # the miss is our own
        elif is_clearing and self._is_pattern(endpoint, CLEARING, is_miss=read < 0.9 * history):
            self._stop_using(CLEARING, endpoint, "kept missing the cache with it")
        elif (
            is_guess
            and idle > terms.seconds / 2
            and self._is_pattern(endpoint, "expiry", is_miss=read < history / 10)
        ):
            self._learn(endpoint, cache_seconds=idle)

    def _is_pattern(self, endpoint: Endpoint, topic: str, *, is_miss: bool) -> bool:
        key = _key(endpoint), topic
        self._misses[key] = self._misses[key] + 1 if is_miss else 0
        return self._misses[key] >= _MISSES and bool(self._misses.pop(key))

    def _stop_using(self, addition: str, endpoint: Endpoint, how: str) -> None:
        if addition in endpoint.lessons.refused:
            return
        self._learn(endpoint, refused=(*endpoint.lessons.refused, addition))
        what = "to clear old tool results" if addition == CLEARING else "to cache the forms"
        self._services.callbacks.warn(
            f"turnfold asked {endpoint.name} {what}, and it {how}. It is not asked again this week."
        )

    def _learn(self, endpoint: Endpoint, **lessons: Any) -> None:
        key = _key(endpoint)
        self._lessons[key] = replace(self._lessons[key], since=time.time(), **lessons)
        self._store(key)

    def _store(self, key: str) -> None:
        with suppress(StoreBusy):
            self._services.store.lessons.put(key, asdict(self._lessons[key]))


def _key(endpoint: Endpoint) -> str:
    """A digest, since a URL can hold a key."""
    return digest(endpoint.api.name, endpoint.base_url, endpoint.provider, endpoint.model).hex()


def _expected_clearing(sent: Sent) -> int:
    """How many results the request asked the provider to clear."""
    return len(cleared_calls(sent.request.messages)) if sent.view.cleared else 0
