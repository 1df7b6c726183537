"""The stages of a request.

Received → checkpoint → folded spans → traces → slot → Sent
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from turnfold_core.compaction.artifacts import Artifacts
from turnfold_core.compaction.checkpoints import Checkpoints
from turnfold_core.conversation import jsontext
from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json
from turnfold_core.folding.compression import Compression
from turnfold_core.formats.anthropic_billing import holds_hash_of_body
from turnfold_core.formats.base import Unreadable
from turnfold_core.formats.edits import Edit
from turnfold_core.formats.replies import asks_for_no_reply
from turnfold_core.handoff.requests import Received, Sent
from turnfold_core.hosts.callers import Caller
from turnfold_core.llama.slot_scheduler import SlotScheduler
from turnfold_core.models.registry import Registry
from turnfold_core.pipeline.exchange import Exchange
from turnfold_core.pipeline.reading import read_history
from turnfold_core.pipeline.sessions import OpenSessions
from turnfold_core.protocol import TokenCounts, TransformRequestParams, TransformRequestResult
from turnfold_core.reasoning.zipper import Zipper
from turnfold_core.routes.aws_login import AwsLogins
from turnfold_core.runtime.log import log
from turnfold_core.store import Store
from turnfold_core.usage.ledger import Ledger
from turnfold_core.usage.recorder import Recorder
from turnfold_core.warming.warmer import Warmer

_HASHED = (
    "the request carries a hash of its body (`cch=`), which any edit would break;"
    " Claude Code adds it when _CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL is set"
)


@dataclass(frozen=True)
class Outgoing:
    registry: Registry
    sessions: OpenSessions
    checkpoints: Checkpoints
    compression: Compression
    zipper: Zipper
    scheduler: SlotScheduler
    ledger: Ledger
    recorder: Recorder
    warmer: Warmer
    artifacts: Artifacts
    store: Store
    aws_logins: AwsLogins
    default_recall: str | None
    default_agent: str | None

    async def transform(self, params: TransformRequestParams) -> TransformRequestResult:
        """Fails open: whatever goes wrong, the host gets a request that it can send."""
        try:
            _, result = await self.send(await self.receive(params))
            return result
        except Unreadable as error:
            reason = str(error)
        except Exception as error:
            log.exception("A request went out untouched")
            reason = f"turnfold failed on this request ({type(error).__name__})"
        if params.kind == "turn":
            self.recorder.untouched(self.sessions[params.session_id].session, reason)
        return TransformRequestResult(
            request_id=self.sessions.next_request_id(),
            body=params.body,
            headers={},
            changed=False,
            tokens=TokenCounts(before=0, after=0),
            reason=reason,
        )

    async def receive(self, params: TransformRequestParams) -> Received:
        endpoint = self.registry.destination(params, params.body)
        signer = await self.aws_logins.signer(endpoint.headers)
        if signer and not endpoint.posted_url:
            raise Unreadable("a request that is signed for AWS must come with its url")
        if holds_hash_of_body(params.body):
            raise Unreadable(_HASHED)
        history, is_heavy = await read_history(endpoint.api, params.body)
        if not history.messages:
            raise Unreadable("the body has no conversation")
        opened = self.sessions[params.session_id]
        is_keep_warm = params.kind == "warm" or asks_for_no_reply(params.body)
        host = Caller.of(endpoint.headers, params.body).host
        is_side = params.kind == "side" or is_keep_warm or opened.is_aside(history)
        lineage = opened.timeline.place(history, endpoint.name)
        if not is_side:
            self.store.database.admit(params.session_id)
        at = time.time() if params.timestamp is None else params.timestamp / 1000
        endpoint = self.scheduler.with_servers_window(endpoint)
        return Received(
            self.sessions.next_request_id(),
            opened.session,
            self.compression.learner.informed(endpoint, opened.session, at),
            at,
            is_side,
            history,
            lineage,
            params.parent_session_id,
            self.default_recall if params.recall is None else params.recall or None,
            self.store.pauses.covers(params.session_id, params.parent_session_id),
            params.warning,
            is_heavy=is_heavy,
            signer=signer,
            is_keep_warm=is_keep_warm,
            renews_cache=is_keep_warm or (is_side and opened.repeats(lineage, history)),
            has_net_loss=self.ledger.shows_net_loss(endpoint.name, opened.session),
            agent=params.agent or self.default_agent or (host.name if host else None),
            host_window=host.window_for(endpoint.profile.name) if host else None,
        )

    async def send(
        self, received: Received, retry_of: Exchange | None = None
    ) -> tuple[Exchange, TransformRequestResult]:
        session, refused = received.session, received.endpoint.lessons.refused
        previous = self.sessions[session.id].latest_in(received.lineage)
        is_zipped = await self.zipper.applies_to(received, previous.sent if previous else None)

        replayed = self.checkpoints.replay(received)
        is_new_turn = not received.is_side and replayed.request.between_turns
        if is_new_turn and not (previous and previous.has_ended_turn):
            self.compression.turn_ended(session)  # the host did not report it
        if is_new_turn:
            self.store.originals.follow(
                session.id, replayed.request, is_rewind=received.lineage.is_rewind
            )
        folded = await self.compression.fold(received, replayed.request)
        request = folded.request
        if Edit.TRACES not in refused:
            request = self.zipper.prepare(received, request, is_zipped=is_zipped)
        sent = Sent(
            received,
            replayed.request,
            folded.view,
            request,
            replayed.native_id,
            is_zipped,
            has_traces=request is not folded.request,
        )
        self.sessions.hold(exchange := Exchange(sent, retry_of))
        slot = await self.scheduler.admit(sent)
        slot = {} if Edit.SLOT in refused else slot
        exchange.has_slot = bool(slot)

        endpoint = received.endpoint
        body, headers = endpoint.route.with_headers(
            _body(sent, slot), _merged(replayed.headers, folded.headers), endpoint.headers
        )
        self.warmer.request_sent(received, body, headers)
        if not received.is_side:
            warning = folded.warning or received.warning
            self.recorder.request(sent, folded.reason, warning, self.zipper.problem(session))
        self.artifacts.host_request(session, endpoint.base_url, headers, body)
        is_changed = body is not received.history.body
        if received.signer and (is_changed or headers):
            is_changed = True  # so that the host sends the very bytes that are signed
            headers |= await received.signer.headers(
                "POST", endpoint.posted_url, {**endpoint.headers, **headers}, jsontext.encode(body)
            )
        self.ledger.begin(sent)  # last, since a request that fails open saves nothing
        return exchange, TransformRequestResult(
            request_id=received.id,
            body=body,
            headers=headers,
            changed=is_changed,
            tokens=TokenCounts(before=received.history.tokens, after=request.tokens),
            reason=folded.warning or (None if folded.view.folds else folded.reason),
        )


def _body(sent: Sent, fields: Json) -> Body:
    """The host's very own body where no stage has changed anything."""
    history, request = sent.received.history, sent.request
    if not fields and request.body is history.body and request.messages == history.messages:
        return history.body
    return request.to_body().with_values(fields)


def _merged(one: Mapping[str, str], other: Mapping[str, str]) -> dict[str, str]:
    """A header that two stages set is a list, as `anthropic-beta` is, and gets both's values."""
    merged = {**one, **other}
    for name in one.keys() & other.keys():
        values = (value.strip() for value in f"{one[name]},{other[name]}".split(","))
        merged[name] = ",".join(dict.fromkeys(values))
    return merged
