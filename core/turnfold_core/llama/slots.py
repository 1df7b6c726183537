"""Which slot each kind of request goes to, and whether pinning has cost the cache. Pure."""

from typing import NamedTuple

from turnfold_core.conversation.jsontext import Json
from turnfold_core.formats.request import Request
from turnfold_core.llama.server import Facts
from turnfold_core.settings.schema import SlotSettings

ANY_SLOT = -1
_LOST_BELOW = 0.2  # of the tokens that should have come from the cache


class Decision(NamedTuple):
    settings: SlotSettings
    main: int | None = None  # the conversation's
    side: int | None = None  # for turnfold's own calls, and for titles
    refusal: str | None = None  # why turnfold's calls must not be made
    is_cold: bool = False  # the server was asleep, so nothing is cached


def own_slot(request: Request) -> int | None:
    """The `id_slot` that the host has set, which is never overwritten."""
    if "id_slot" not in request.body.members:
        return None
    slot = request.body.get("id_slot")
    return slot if isinstance(slot, int) else ANY_SLOT


def forced(settings: SlotSettings, own: int | None) -> Decision:
    main = settings.main_id_slot if own is None else own
    return Decision(settings, main, settings.compactor_id_slot)


def probed(settings: SlotSettings, own: int | None, facts: Facts, *, can_pin: bool) -> Decision:
    """Fails closed. llama.cpp wraps slot ids, so they are compared modulo the slot count."""
    if facts.trouble or not facts.slots:
        why = facts.trouble or "it reports none"
        return Decision(settings, refusal=f"the server's slots are unknown: {why}")
    if facts.slots < 2:
        return Decision(settings, refusal="the server has one slot; start it with --parallel 2")
    main = settings.main_id_slot if own is None else own
    if main < 0 or not can_pin:
        return Decision(settings)  # pinning only our calls could land them on the conversation
    main, side = main % facts.slots, settings.compactor_id_slot % facts.slots
    if main == side:
        return Decision(settings, refusal=f"with {facts.slots} slots, both ids mean slot {side}")
    return Decision(settings, main, side, is_cold=facts.is_sleeping)


def fields(slot: int | None) -> Json:
    return {} if slot is None else {"id_slot": slot, "cache_prompt": True}


def extends(later: Request, earlier: Request) -> bool:
    """Byte for byte, as a prompt cache needs it."""
    before, after = ([m.item.raw for m in (*r.preamble, *r.messages)] for r in (earlier, later))
    return later.fixed_tokens == earlier.fixed_tokens and after[: len(before)] == before


def lost_cache(earlier: Request, later: Request, timings: Json) -> bool:
    """Whether `later` was evaluated from scratch, although its slot should have held `earlier`."""
    cached, evaluated = timings.get("cache_n"), timings.get("prompt_n")
    if not isinstance(cached, int) or not isinstance(evaluated, int):
        return False
    # A template may render the last turn anew, without its reasoning.
    stable = earlier.fixed_tokens + earlier.size(range(earlier.turns[-1].start + 1))
    is_low = cached * later.tokens < _LOST_BELOW * stable * (cached + evaluated)
    return is_low and extends(later, earlier)
