"""Whether providers can be reached, how they have taken folded requests, and what that taught."""

import os
import time
from collections.abc import Iterator

import httpx2

from turnfold.cli.doctor.finding import Finding, Topic
from turnfold_core.engine import Engine
from turnfold_core.models.lessons import Measure
from turnfold_core.runtime.network import Clients

_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
_ANY_PROVIDER = httpx2.URL("https://provider.invalid")
_ENOUGH_CHECKS = 10
_USUALLY = 2 / 3


async def network() -> list[Finding]:
    """Makes the client that the proxy would send with, and sends nothing."""
    topic, clients = Topic("Network"), Clients()
    try:
        clients.for_url(_ANY_PROVIDER)
    except httpx2.ProxyError as error:
        return [topic.problem(str(error), "correct the variable, or unset it")]
    finally:
        await clients.close()
    names = [name for name in sorted(os.environ) if name.upper() in _PROXY_VARIABLES]
    return [topic.ok(f"requests follow {', '.join(names)}")] if names else []


def records(engine: Engine) -> Iterator[Finding]:
    topic = Topic("Provider")
    for record in engine.provider_records():
        text, checks = f"{record.provider} {record.text}", record.cache_checks
        if record.refused:
            yield topic.note(text, "if the agent has shown errors, run `turnfold pause`")
        elif checks >= _ENOUGH_CHECKS and record.as_predicted < _USUALLY * checks:
            yield topic.note(text, "check with `turnfold savings` that folding pays there")
        else:
            yield topic.ok(text)


def lessons(engine: Engine) -> Iterator[Finding]:
    """Each thing that was learnt about a model; as a note while it restricts what is sent."""
    topic, now = Topic("Lesson"), time.time()
    for model, lesson in engine.lessons():
        text = f"{model} {lesson.in_words()}; {lesson.reach_in_words(now)}"
        if lesson.topic != Measure.TOKEN_RATIO and lesson.seconds_left(now):
            yield topic.note(text, "if that is wrong, run `turnfold forget --lessons`")
        else:
            yield topic.ok(text)
