"""What callers hand the engine and get back. These types generate the published JSON Schema."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from turnfold_core.conversation.body import Body
from turnfold_core.conversation.jsontext import Json


class UserError(Exception):
    """Something that the user can put right. Its text is one line that names the cause."""


class Wire(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def to_json(self) -> Json:
        """The wire form: camelCase keys, with unset optional fields left out."""
        return {
            field.alias or name: _plain(value)
            for name, field in type(self).model_fields.items()
            if (value := getattr(self, name)) is not None or field.is_required()
        }


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(element) for element in value]
    return value.to_json() if isinstance(value, Wire) else value


def _body(value: object) -> Body:
    if isinstance(value, dict):
        return Body.of(value)
    if isinstance(value, Body):
        return value
    raise ValueError("must be a JSON object")


RequestBody = Annotated[
    Body,
    GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(_body)),
    WithJsonSchema({"type": "object"}),
]
Scope = Literal["global", "project"]
Strategy = Literal["turns", "adaptive"]
Subscription = Literal["claude", "chatgpt"]
Feature = Literal["compress", "compaction", "reasoningZip"]
ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


class Empty(Wire):
    pass


class SettingsFiles(Wire):
    """A host's own settings files. They are read and never written."""

    global_: str | None = Field(None, alias="global")
    project: str | None = None
    compaction: str | None = None
    """A file that holds the keys of the `compaction` section at its top level."""


class InitializationOptions(Wire):
    settings: Json | None = None
    """As in a settings file; overrides the files."""
    defaults: Json | None = None
    """As in a settings file; lies under the files."""
    agent: str | None = None
    """The host's name, such as `pi`, by which savings are broken down."""
    settings_files: SettingsFiles | None = None
    ephemeral: bool = False
    """Store nothing on disk."""
    complete: bool = False
    """The host answers `complete`."""
    recall: str | None = None
    """How the model can recall: a tool's name, or a command."""
    watch: bool = False
    """Send `statusChanged` for the whole project, other processes' sessions included."""


class Prices(Wire):
    """US dollars per million tokens."""

    input: float = Field(ge=0, le=1e6)
    output: float = Field(0, ge=0, le=1e6)
    cache_read: float | None = Field(None, ge=0, le=1e6)
    cache_write: float | None = Field(None, ge=0, le=1e6)


class Usage(Wire):
    input_tokens: int = 0
    """Input that was neither read from the cache nor written to it."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    hour_cache_write_tokens: int | None = None
    """The part of those writes that lasts for an hour, where the provider says."""
    cost: float | None = None
    """US dollars, where the model's prices are known."""

    @property
    def all_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @staticmethod
    def total(usages: Iterable["Usage"]) -> "Usage":
        sums: Json = {}
        for usage in usages:
            known = {
                name: n for name in Usage.model_fields if (n := getattr(usage, name)) is not None
            }
            sums |= {name: sums.get(name, 0) + n for name, n in known.items()}
        return Usage(**sums)


class Target(Wire):
    """Where a request is going. Give its `url` or its `api`."""

    url: str | None = Field(None, repr=False)
    """Stands for `api` and `baseUrl`, and for `model` where the URL names it."""
    api: str = ""
    """`openai-completions`, `openai-responses`, `openai-codex-responses`, `anthropic-messages` or
    `google-generative-ai`. Requests in any other format go out untouched."""
    model: str | None = None
    """Defaults to the body's."""
    provider: str | None = None
    base_url: str | None = None
    headers: dict[str, str] | None = Field(None, repr=False)
    """The request's own headers. Never stored or logged."""
    context_window: int | None = Field(None, ge=0)
    prices: Prices | None = None


class RecogniseUrlParams(Wire):
    url: str


class RecogniseUrlResult(Wire):
    api: str | None = None
    """The format of a request that is posted there. Absent unless it asks a model for a reply."""


class TransformRequestParams(Target):
    session_id: str
    body: RequestBody
    kind: Literal["turn", "side", "warm"] = "turn"
    """`side` marks titles, a host's own summaries and the like. `warm` marks a request that only
    keeps the prompt cache warm. Neither changes what is folded."""
    agent: str | None = None
    """The host's name, if not as at `initialize`. Defaults to what the headers show."""
    timestamp: float | None = None
    """Milliseconds since the epoch; defaults to now."""
    parent_session_id: str | None = None
    """For a subagent: the session that started it."""
    recall: str | None = None
    """How the model can recall in this request, if not as at `initialize`. Empty if it cannot."""
    warning: str | None = None
    """Something for the user to see in this session's status."""


class TokenCounts(Wire):
    before: int
    after: int


class TransformRequestResult(Wire):
    request_id: str
    body: RequestBody
    headers: dict[str, str]
    """Headers to set. List values such as `anthropic-beta` already include the caller's."""
    changed: bool
    tokens: TokenCounts
    reason: str | None = None
    """Why nothing was folded."""


class SessionParams(Wire):
    session_id: str


class OnTurnEndParams(SessionParams):
    wait: bool = False
    """Reply once background work is done."""


class OnTurnEndResult(Wire):
    queued: int
    """Spans that were handed to the compression model."""


class OnMessageEndParams(SessionParams):
    request_id: str | None = None
    message: Json | list[Json]
    """The assistant's message, in the request's format or as pi's blocks."""
    wait: bool = True
    """With false, zip in the background and swap the trace into later requests."""


class OnMessageEndResult(Wire):
    message: Json | list[Json]
    changed: bool


class OnResponseParams(Target):
    """Names the request by `requestId`, or after failing open by `sessionId`, target and `body`."""

    request_id: str | None = None
    session_id: str | None = None
    body: RequestBody | None = None
    status: int
    """The HTTP status; 0 when the request failed or was abandoned without one."""
    reply: str | Json | list[Json] | None = None
    """The provider's raw JSON or event stream. Ends the message, and the turn if it is over."""
    usage: Json | None = None
    timings: Json | None = None
    error: Any = None
    """The error body, as text or JSON."""


class OnResponseResult(Wire):
    retry: TransformRequestResult | None = None
    """To send once instead."""
    error_stands: bool | None = None
    """If the retry gets a 400 or a 422, give the agent this first error in place of that one."""


class CompactParams(Target):
    session_id: str
    body: RequestBody | None = None
    """Defaults to the last turn request and its recorded reply."""
    keep: int = Field(0, ge=0)
    """Trailing messages that the host keeps."""
    instructions: str | None = None


class CompactResult(Wire):
    strategy: Literal["openai-v2", "openai-v1", "anthropic", "model", "none"]
    """With `none`, the host should do its own."""
    summary: str | None = None
    checkpoint_id: str | None = None
    usage: Usage | None = None
    reason: str | None = None


class RecallParams(Wire):
    session_id: str | None = None
    id: str | None = None
    """A form's id, to read its original."""
    query: str | None = None
    """Words to search the project's originals for."""
    offset: int = Field(0, ge=0, le=2**53)


class RecallResult(Wire):
    text: str
    next_offset: int | None = None


class SetPausedParams(Wire):
    paused: bool
    session_id: str | None = None
    """With its subagents. Without it: the folder, and the projects below it."""


class SetCompressionModelParams(Wire):
    model: str
    """`provider/model-id`, `builtin` or `off`."""
    session_id: str | None = None
    """From a watcher: change the settings of this session's project."""


class SetCompressionModelResult(Wire):
    model: str | None
    scope: Scope
    notice: str | None = None
    """Names the sessions at work that the change does not reach."""


class ModelInfo(Wire):
    id: str
    """`provider/model-id`, or `builtin`."""
    context_window: int | None = None
    base_url: str | None = None
    """From a host: lets calls to a local server wait their turn and keep to their slot."""


class Models(Wire):
    models: list[ModelInfo]


class SetStrategyParams(Wire):
    strategy: Strategy
    session_id: str | None = None
    """From a watcher: change the settings of this session's project."""


class SetStrategyResult(Wire):
    strategy: Strategy
    scope: Scope
    notice: str | None = None
    """Names the sessions at work that the change does not reach."""


class SetReasoningZipParams(Wire):
    action: Literal["status", "enable", "disable", "toggle"]
    scope: Scope | None = None


class SetReasoningZipResult(Wire):
    enabled: bool
    scope: Scope


class Span(Wire):
    id: str
    form: str
    """What stands in for the span, with credential-shaped strings masked."""
    tokens_before: int
    tokens_after: int
    model: str
    """Who wrote the form."""
    turn: int | None = None
    """The turn in which it begins, counted from 1."""
    place: str | None = None
    """In words, such as `turns 1-3` or `turn 4, steps 1-12`."""
    prompt: str | None = None
    """The first words of the first prompt in it, or else of its turn's, masked."""


class ListSpansResult(Wire):
    spans: list[Span]
    """Those in the session's last request, in order."""
    earlier: list[Span] = []
    """Those that were sent before, and can still be recalled."""


class Stretch(Wire):
    """Neighbouring messages that a view treats alike."""

    start: int
    end: int
    span_id: str | None = None
    """Set where the messages were folded."""
    tokens_before: int
    tokens_after: int
    why: str


class CallSize(TokenCounts):
    timestamp: float
    bill_before: float
    """The estimated input bill without turnfold, in uncached input tokens."""
    bill_after: float
    """The bill as sent: from the provider's usage if that was reported, or else estimated."""
    rewritten: int = 0
    """Tokens that a warm cache lacked only because of turnfold's edits."""
    reported: int | None = None
    """The provider's own count of `after`."""


class ExplainParams(SessionParams):
    since: int = Field(0, ge=0, le=2**53)
    """How many calls to leave out, from the oldest."""


class ExplainResult(Wire):
    calls: list[CallSize]
    """The session's turn requests, oldest first."""
    stretches: list[Stretch]
    """The last request, from its first message to its last."""


class Entry(Wire):
    """Paid work, for hosts that keep it in their own session file."""

    type: Literal["compress-span", "checkpoint"]
    id: str
    model: str | None = None
    usage: Usage | None = None
    data: Json
    """Opaque to the host."""


class EntryAddedParams(SessionParams):
    entry: Entry


class RestoreEntriesParams(SessionParams):
    entries: list[Any]
    """As `entryAdded` gave them. Anything else is skipped."""


class RestoreEntriesResult(Wire):
    restored: int


class CompleteParams(Wire):
    """One call as a fresh conversation, without cache retention."""

    model: str
    system: str
    prompt: str
    max_tokens: int
    thinking_level: ThinkingLevel = "off"
    extra_body: Json | None = None
    """Fields to add to the provider's request body, such as llama.cpp's `id_slot`."""


class CompleteResult(Wire):
    text: str
    stop_reason: str = "stop"
    """Anything but `stop` means that the text is cut off, refused or an error."""
    usage: Usage | None = None


class StatusParams(Wire):
    session_id: str | None = None
    """Without it: all sessions in or below the project's folder, other processes' included."""


class CompressStatus(Wire):
    model: str | None
    strategy: Strategy
    active: bool
    paused: bool = False
    working: bool
    """A compression call is running or waiting."""
    reason: str | None = None
    """Why nothing is being folded."""
    spans: int
    tokens_saved: int
    """On each request, as the view stands."""
    total_tokens_saved: int
    """Over all requests so far."""


class CompactionStatus(Wire):
    enabled: bool
    checkpoints: int
    tokens_saved: int
    """On each request, as the view stands."""
    usage: Usage


class ReasoningZipStatus(Wire):
    enabled: bool
    footer: str | None = None
    """Text for the host's footer, while zipping is on."""
    reason: str | None = None
    """Why nothing is being zipped."""
    traces: int
    stored_tokens_saved: int
    prompt_tokens_saved: int
    """The part of the stored saving that the chat template would have sent again."""


class ModelUsage(Usage):
    feature: Feature
    model: str
    calls: int


class Bill(Wire):
    """What input has cost under prompt caching, in US dollars. Output is left out."""

    before: float
    """An estimate of the same requests without turnfold."""
    after: float
    """The requests as they were sent, and turnfold's own model calls."""
    own_calls: float
    """The part of `after` that paid for those calls."""
    rereads: float = 0
    """The part of `after` that paid for the agent to fetch folded text again."""
    reread_tokens: int = 0
    """How much it fetched again, recalls included."""
    keep_alives: int = 0
    """How many requests turnfold made to keep the cache warm through a pause."""
    keep_alive_cost: float = 0
    """The part of `after` that paid for them."""
    keep_alive_gain: float = 0
    """The part of `before` that they spared, by keeping a cache that would have expired."""
    subscription: Subscription | None = None
    """A plan that paid for any of the requests. The dollars are then API prices, not money."""
    requests: int = 0
    """Turn requests, those of subagents included. Side requests are billed, and not counted."""
    reported_requests: int
    """How many of them are billed from the provider's own usage. The rest are estimated."""
    text: str
    """The difference in words, such as `$0.42 saved` or `$0.07 lost`."""


class ProviderRecord(Wire):
    """How a provider has taken folded requests."""

    provider: str
    """Its host name, or else the name that the agent gave it."""
    accepted: int
    refused: int
    cache_checks: int
    """The accepted ones whose usage was reported."""
    as_predicted: int
    """Those of them that read from the cache about as much as turnfold expected."""
    text: str
    """The same in words, to follow the provider's name."""


class SessionSummary(Wire):
    session_id: str
    parent_session_id: str | None = None
    """Set for a subagent."""
    project: str | None = None
    """The root of the project that the agent works in."""
    prompt: str | None = None
    """The first words of its first prompt, masked."""
    model: str
    """The model that the host talks to."""
    updated_at: float
    requests: int
    spans: int
    tokens: TokenCounts
    """Of the last request."""
    total_tokens_saved: int
    """With its subagents', less what they all read again."""
    bill: Bill | None = None
    """With its subagents', where prices are known."""
    agent: str | None = None
    """The host's name, such as `Claude Code`."""
    active: bool = True
    """Whether its next request may be folded."""
    paused: bool = False
    ended: bool = False
    """Its host has said that it is over."""
    compression_model: str | None = None
    """What it folds with now. Its agent may have set this for itself."""
    strategy: Strategy | None = None
    """Likewise."""
    reason: str | None = None
    """Why nothing is being folded."""
    warning: str | None = None


class Status(Wire):
    session_id: str | None = None
    project: str | None = None
    """The project's root, which may lie above the folder that was opened."""
    text: str
    """The status line."""
    detail: str | None = None
    """To show after `text`: the money saved or lost, and which session is meant if in doubt."""
    warning: str | None = None
    compress: CompressStatus
    compaction: CompactionStatus
    reasoning_zip: ReasoningZipStatus
    usage: list[ModelUsage]
    """turnfold's own model calls."""
    net_saving: float | None = None
    """Estimated US dollars saved under prompt caching, less `usage`. Negative for a loss."""
    bill: Bill | None = None
    """Of all `sessions` whose prices are known."""
    unpriced_models: list[str] = []
    """Those that `bill` leaves out, for want of a price."""
    providers: list[ProviderRecord] = []
    sessions: list[SessionSummary]
    """Newest first, each followed by its subagents. `text` and `compress` describe the first. Of
    several at work together, that is the last to have set to work."""
    sessions_elsewhere: int = 0
    """How many sessions there are in projects outside this folder."""
    settings_files: dict[Scope, str]

    @property
    def line(self) -> str:
        return " · ".join(filter(None, (self.text, self.detail, self.warning)))
