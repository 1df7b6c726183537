"""The checks of a llama-server. None wakes it or loads a model, and only one touches its cache."""

from collections.abc import Iterator

from turnfold.cli.doctor.finding import Finding, Topic
from turnfold.cli.terminal import counted
from turnfold_core.engine import Engine
from turnfold_core.formats.chat import Chat
from turnfold_core.llama import eviction, slots
from turnfold_core.llama.server import NO_ANSWER, Facts, Server
from turnfold_core.protocol import Target
from turnfold_core.runtime.urls import is_local, same_server
from turnfold_core.settings.schema import ReasoningZipSettings

_PRESET = "llama.cpp"
_EVICTED = 0.5  # of a follow-up evaluated again
_SLOTS_KEY = "reasoningZip.llamaCppSlots.enabled"


def target(engine: Engine, url: str | None, model: str, *, is_wanted: bool) -> Target | None:
    """The server that was named, or else the local one that the settings lead to."""
    current = engine.settings.current
    zipping, chosen = current.reasoning_zip, current.compress.model or ""
    candidates = [
        (zipping.enabled and zipping.compactor.base_url, zipping.compactor.model),
        (engine.base_url_of(chosen), chosen.partition("/")[2]),
        ((zipping.enabled or is_wanted) and engine.base_url_of(_PRESET), None),
    ]
    local = ((base, name) for base, name in candidates if base and is_local(base))
    url, configured = (url, None) if url else next(local, (None, None))
    if not url:
        return None
    providers = (name for name, one in current.providers.items() if same_server(one.base_url, url))
    return Target(
        api=Chat.name, base_url=url, model=model or configured, provider=next(providers, None)
    )


async def examine(engine: Engine, target: Target, *, cache_test: bool) -> list[Finding]:
    server, settings = engine.llama_server(target), engine.settings.current.reasoning_zip
    facts = await server.inspect()
    findings = [_state(target.base_url or "", facts)]
    if facts.is_llama and facts.context and not facts.is_sleeping:
        findings += _slots(facts, settings)
        findings.append(_template(await server.replays_reasoning()))
        if cache_test:
            findings += await _cache_test(server.knowing(facts), facts, settings)
    elif cache_test:
        fix = "name a llama-server that is awake, with --url"
        findings.append(Topic("Cache").problem("the test was not run", fix))
    return findings


def _state(url: str, facts: Facts) -> Finding:
    topic = Topic("Server")
    if not facts.is_reachable:
        return topic.problem(f"{url}: {facts.trouble}", "start it, or give its address with --url")
    if not facts.is_llama:
        return topic.note(f"{url} is not a llama-server, so it gets no slots or pre-fill")
    if facts.is_sleeping:
        return topic.note(f"llama-server at {url} is asleep, and was left so")
    if facts.context:
        return topic.ok(f"llama-server at {url}, with a context of {facts.context:,} tokens a slot")
    fix = (
        "name a loaded model with --model"
        if facts.is_router
        else "wait until it is ready; for a key, set providers.llama.cpp.apiKeyEnv"
    )
    return topic.problem(f"llama-server at {url}: {facts.trouble or 'it has no model'}", fix)


def _slots(facts: Facts, settings: ReasoningZipSettings) -> Iterator[Finding]:
    topic, policy = Topic("Slots"), settings.llama_cpp_slots
    decision = slots.probed(policy, None, facts, can_pin=True)
    count = counted(facts.slots, "slot") if facts.slots else "an unknown number"
    if not policy.enabled:
        yield topic.ok(f"{count}, not pinned")
    elif decision.refusal:
        result = "zip is idle" if policy.enabled == "auto" else "pinning protects nothing"
        fix = "start it with --parallel 2 and without --no-slots, and pin two different ids"
        yield topic.problem(f"{result}: {decision.refusal}", fix)
    else:
        yield topic.ok(f"{count}; conversations use {decision.main}, turnfold {decision.side}")


def _template(replays_reasoning: bool | None) -> Finding:
    topic = Topic("Template")
    if replays_reasoning is None:
        return topic.note("the server did not show whether it replays earlier reasoning")
    if replays_reasoning:
        return topic.ok("replays earlier reasoning, so a zip saves prompt tokens")
    return topic.note("drops earlier turns' reasoning, so a zip saves storage but no prompt tokens")


async def _cache_test(
    server: Server, facts: Facts, settings: ReasoningZipSettings
) -> list[Finding]:
    topic, can_pin = Topic("Cache"), (facts.slots or 0) > 1
    in_use = can_pin and bool(settings.llama_cpp_slots.enabled)
    findings = []
    for pinned in (False, True) if can_pin else (False,):
        try:
            share = await eviction.share_evaluated_again(server, pinned=pinned)
        except NO_ANSWER as error:
            return [
                topic.problem(f"the test failed: {error}", "try again while the server is idle")
            ]
        said = f"{'pinned' if pinned else 'unpinned'}, a follow-up evaluated {share:.0%} again"
        fix = (
            f"start it with --no-cache-idle-slots, or set {_SLOTS_KEY} to false"
            if pinned
            else f"drop --cache-ram 0, or use --parallel 2 and set {_SLOTS_KEY} to auto"
        )
        if share < _EVICTED:
            findings.append(topic.ok(said))
        elif pinned == in_use:
            findings.append(topic.problem(said, fix))
        else:
            findings.append(topic.note(f"{said}; your settings avoid that"))
    return findings
