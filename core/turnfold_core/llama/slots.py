"""Which slot each kind of request goes to. Pure: settings and a probe in, a decision out."""

from typing import NamedTuple

from turnfold_core.jsontext import Json
from turnfold_core.llama.server import Facts
from turnfold_core.settings.schema import SlotSettings


class Decision(NamedTuple):
    settings: SlotSettings
    main: int | None = None  # to add to the main request
    side: int | None = None  # for turnfold's own calls
    refusal: str | None = None  # why those calls must not be made
    caution: str | None = None


def forced(settings: SlotSettings, explicit: int | None) -> Decision:
    collides = explicit == settings.compactor_id_slot
    return Decision(
        settings,
        settings.main_id_slot if explicit is None else None,
        settings.compactor_id_slot,
        caution=f"the request's own id_slot {explicit} is the compactor's slot"
        if collides
        else None,
    )


def probed(
    settings: SlotSettings, explicit: int | None, facts: Facts, *, can_pin: bool
) -> Decision:
    """Fails closed. llama.cpp wraps slot ids, so they are compared modulo the slot count."""
    if facts.trouble or not facts.slots:
        return Decision(settings, refusal=f"the server's slots are unknown: {facts.trouble}")
    if facts.slots < 2:
        return Decision(settings, refusal="the server has one slot; start it with --parallel 2")
    if not can_pin or (explicit is not None and explicit < 0):
        return Decision(settings)  # pinning only our calls could land them on the conversation
    main = (settings.main_id_slot if explicit is None else explicit) % facts.slots
    side = settings.compactor_id_slot % facts.slots
    if main == side:
        return Decision(settings, refusal=f"with {facts.slots} slots, both ids mean slot {side}")
    return Decision(settings, main if explicit is None else None, side)


def fields(slot: int | None) -> Json:
    return {} if slot is None else {"id_slot": slot, "cache_prompt": True}
