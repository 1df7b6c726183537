"""Corrects what is assumed about a provider from what it answers.

No hosted provider publishes its tokenizer, its exact limits or how long it really keeps a cache,
and gateways differ in which edits they take. So each reply is compared with what was expected.
models/lessons.py says how far a lesson reaches, and for how long.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from urllib.parse import urlsplit

from turnfold_core.conversation.message import digest
from turnfold_core.formats.edits import Edit
from turnfold_core.formats.replies import FINISHED, Reply
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.handoff.services import Services
from turnfold_core.handoff.session import Session
from turnfold_core.models.endpoint import Endpoint
from turnfold_core.models.lessons import SHOWN, Lesson, Lessons, Measure
from turnfold_core.view.clearing import cleared_calls

_SMALLEST_SAMPLE = 1000  # tokens; below that, the provider's own additions dominate
_RATIOS = (0.9, 3.0)  # a count outside these is of a request that was cut short, or run twice
_FADING = 0.8  # of a sample's weight, with each later one
_WORTH_STORING = 0.005  # a change of the ratio
_MISSES = 3  # in a row, before the cache is believed not to hold
_CACHED_TOKENS = 4096  # the most that any provider needs before it caches
_LONGEST_CACHE_SECONDS = 86400

# The lowest limits that are believed of a model. Some gateways allow 128k of a million tokens,
# and nginx allows a megabyte.
_LEAST_SHARE_OF_WINDOW = 0.1
_FEWEST_TOKENS = 4096
_FEWEST_BYTES = 500_000


class Learner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._stored = services.store.lessons
        self._misses: Counter[tuple[str, str]] = Counter()

    def informed(self, endpoint: Endpoint, session: Session, at: float) -> Endpoint:
        """`endpoint` with the lessons that hold for a request."""
        key = self._services.store.database.session_key(session.id)
        holding = (one for one in self._about(endpoint).values() if one.holds(key, at))
        return replace(endpoint, lessons=Lessons.of(holding))

    def learn(self, received: Received, lesson: Lesson, why: str = "") -> None:
        """Adds to the evidence on a topic. The user is told of an edit that stops, and `why`."""
        endpoint, session = received.endpoint, received.session
        lesson = lesson._replace(
            is_plausible=_is_plausible(lesson, endpoint),
            met_at=received.at,
            sessions=(self._services.store.database.session_key(session.id),),
        ).after(self._about(endpoint).get(lesson.topic))
        self._stored.put(_key(endpoint), _name(endpoint), lesson)
        if not lesson.value and session.first_time("lesson", _key(endpoint), lesson.topic):
            where = "" if lesson.is_general else " in this session"
            self._services.callbacks.warn(
                f"{_name(endpoint)} {lesson.in_words()}: {why}."
                f" It is not asked again{where} for {lesson.lifetime_in_words}."
            )

    def likeliest(self, endpoint: Endpoint, suspects: Collection[Edit]) -> Edit:
        """Which edit to blame. Last time, the last one to be blamed ended the refusals."""
        met = {topic: lesson.met_at for topic, lesson in self._about(endpoint).items()}
        return max((edit for edit in Edit if edit in suspects), key=lambda edit: met.get(edit, 0))

    def from_reply(self, sent: Sent, reply: Reply, edits: Callable[[], Collection[Edit]]) -> None:
        """Learns from a request that was served. `edits` gives those that it held."""
        received, usage = sent.received, reply.usage
        expected = len(cleared_calls(sent.request.messages)) if sent.view.cleared else 0
        if expected and not 0 < reply.cleared_results <= expected:
            # Only a whole reply is sure to hold `applied_edits`. Either way its usage misleads.
            if reply.stop == FINISHED:
                how = "cleared more than was asked" if reply.cleared_results else "ignored it"
                self.learn(received, Lesson(Edit.CLEARING, weight=SHOWN), f"it {how}")
            return
        reported = 0 if reply.ran_tools else usage.all_input_tokens
        known = self._about(received.endpoint)
        for topic, lesson in known.items():
            if _is_disproved(lesson, sent, reported, edits):
                self._stored.delete(_key(received.endpoint), topic)
        if reported and sent.request.tokens >= _SMALLEST_SAMPLE:
            self._calibrate(sent, reported, known.get(Measure.TOKEN_RATIO))
            if not received.is_side:
                self._check_cache(sent, usage.cache_read_tokens / reported, bool(expected))

    def _about(self, endpoint: Endpoint) -> dict[str, Lesson]:
        return self._stored.of(_key(endpoint))

    def _calibrate(self, sent: Sent, reported: int, known: Lesson | None) -> None:
        """A larger request counts for more, since it is nearer the limit that matters."""
        endpoint, counted, (lowest, highest) = sent.received.endpoint, sent.request.tokens, _RATIOS
        measured = min(max(reported / counted, lowest), highest)
        if not known:
            ratio, sample = measured, counted
        elif abs(measured - known.value) < _WORTH_STORING and counted * _FADING < known.weight:
            return
        else:
            sample = max(counted, int(known.weight * _FADING))
            ratio = known.value + (measured - known.value) * counted / sample
        self._stored.put(
            _key(endpoint), _name(endpoint), Lesson(Measure.TOKEN_RATIO, ratio, sample)
        )

    def _check_cache(self, sent: Sent, share: float, is_clearing: bool) -> None:
        """`share` is the part of the request that the provider read from its cache."""
        request, received, endpoint = sent.request, sent.received, sent.received.endpoint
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
                seconds = min(2 * idle, _LONGEST_CACHE_SECONDS)
                self.learn(received, Lesson(Measure.CACHE_SECONDS, seconds, SHOWN))
        elif is_changed or received.retry:
            return  # the miss is our own
        elif is_clearing and self._is_pattern(endpoint, "clearing", is_miss=read < 0.9 * history):
            self.learn(received, Lesson(Edit.CLEARING, weight=SHOWN), "it kept missing the cache")
        elif (
            is_guess
            and idle > terms.seconds / 2
            and self._is_pattern(endpoint, "expiry", is_miss=read < history / 10)
        ):
            self.learn(received, Lesson(Measure.CACHE_SECONDS, idle, SHOWN))

    def _is_pattern(self, endpoint: Endpoint, topic: str, *, is_miss: bool) -> bool:
        key = _key(endpoint), topic
        self._misses[key] = self._misses[key] + 1 if is_miss else 0
        return self._misses[key] >= _MISSES and bool(self._misses.pop(key))


def _is_plausible(lesson: Lesson, endpoint: Endpoint) -> bool:
    if lesson.topic == Measure.INPUT_LIMIT:
        share = (endpoint.context_window or 0) * _LEAST_SHARE_OF_WINDOW
        return lesson.value >= max(share, _FEWEST_TOKENS)
    return lesson.topic != Measure.BYTE_LIMIT or lesson.value >= _FEWEST_BYTES


def _is_disproved(
    lesson: Lesson, sent: Sent, reported: int, edits: Callable[[], Collection[Edit]]
) -> bool:
    """Whether the provider has served what the lesson says that it would not."""
    if lesson.topic == Measure.INPUT_LIMIT:
        return reported > lesson.value
    if lesson.topic == Measure.BYTE_LIMIT:
        return sent.request.size_in_bytes > lesson.value
    # Folds that were served before a lesson stay, and say nothing against it.
    was_tried = not lesson.value and lesson.topic not in sent.received.endpoint.lessons.refused
    return was_tried and not sent.received.retry and lesson.topic in edits()


def _key(endpoint: Endpoint) -> str:
    """A digest, since a URL can hold a key."""
    return digest(endpoint.api.name, endpoint.base_url, endpoint.provider, endpoint.model).hex()


def _name(endpoint: Endpoint) -> str:
    where = urlsplit(endpoint.base_url).hostname
    return f"{endpoint.model} at {where}" if where else endpoint.name
