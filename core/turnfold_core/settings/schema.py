"""Every setting, with its default."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from turnfold_core.protocol import Prices, Strategy, ThinkingLevel, Wire

BUILTIN = "builtin"

ModelName = Annotated[str, Field(pattern=r"^(builtin|[^/\s]+/\S.*)$")]
Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+\S*$")]
ResponsesApi = Literal["openai-responses", "openai-codex-responses"]
ApiName = Literal["openai-completions", ResponsesApi, "anthropic-messages", "google-generative-ai"]


class Section(Wire):
    model_config = ConfigDict(strict=True, frozen=True)


class CompressSettings(Section):
    enabled: bool = True
    """With false, nothing is folded and the chosen model is remembered."""
    model: ModelName | None = None
    """`provider/model-id` or `builtin`. With null, nothing is folded."""
    strategy: Strategy = "adaptive"
    """`adaptive` folds when that pays; `turns` folds every turn outside the keep window."""
    target_tokens: int | None = Field(None, gt=0)
    """A size of request to stay under, even where that raises the bill."""
    keep: list[str] = Field(default=[])
    """Globs of paths and tool names whose results are never folded, such as `docs/*.md`."""
    keep_turns: int = Field(2, ge=0)
    """Under `turns`, the recent finished turns that always go out as they are."""
    span_cap_tokens: int = Field(500, gt=0)
    """The longest note by a model."""
    min_span_tokens: int = Field(1000, gt=0)
    """A smaller turn never earns a form, and `adaptive` folds no less at a time."""
    prefill: bool = True
    """Have a local llama-server evaluate the next view while the user is typing."""


class CacheSettings(Section):
    keep_warm: bool = False
    """Pay to renew a prompt cache that is about to expire. A project cannot switch it on."""


class CompactionSettings(Section):
    enabled: bool = True
    """With false, `compact` answers `none` and checkpoints go out as their summaries."""
    compaction_version: Literal["v1", "v2"] = "v2"
    """Which Responses compaction to use. There is no fallback between the two."""
    compaction_model: ModelName | None = None
    """Writes the summary when native compaction is unavailable or fails."""
    compaction_thinking_level: ThinkingLevel = "off"
    """For `compactionModel` only."""
    responses_compact_apis: list[ResponsesApi] = Field(
        default=["openai-responses", "openai-codex-responses"]
    )
    """The Responses formats on which native compaction is tried."""
    allow_compaction_continuity_break: bool = False
    """Use Responses compaction even when the last compaction was a text summary."""
    notify_on_load: bool = False
    """Show a notice when the sidecar starts."""
    debug: bool = False
    """Write lifecycle and compaction events under `artifactRoot`."""
    log_provider_payloads: bool = False
    """Write each outgoing request under `artifactRoot`."""
    log_compact_responses: bool = False
    """Write each reply to a compaction call under `artifactRoot`."""
    redact_sensitive_data: bool = True
    """Keep keys, account ids, signatures and encrypted blobs out of those files."""
    artifact_root: str | None = None
    """Defaults to `artifacts` in the state folder. A relative path starts at its settings file."""


class SlotSettings(Section):
    enabled: bool | Literal["auto"] = False
    """Pin requests to llama.cpp slots: always, never, or where a probe shows that it is safe."""
    main_id_slot: int = Field(0, ge=0)
    """The conversation's slot."""
    compactor_id_slot: int = Field(1, ge=0)
    """The slot for turnfold's own calls."""


class CompactorSettings(Section):
    base_url: Url | None = None
    """An OpenAI-compatible endpoint. Defaults to the request's own."""
    model: str | None = None
    """Defaults to the request's own."""
    api_key: str | None = Field(None, repr=False)
    """Defaults to the request's own credentials, on the request's own server."""
    max_tokens: int = Field(512, gt=0)
    """The compactor's output limit. A reply that reaches it is rejected."""
    temperature: float = Field(0.1, ge=0)
    """Of the compactor call."""
    timeout_ms: int = Field(30000, gt=0)
    """After this long, the reasoning is kept as it is."""


class ThresholdSettings(Section):
    min_chars: int = Field(1000, ge=0)
    """Shorter reasoning is left alone."""
    max_input_chars: int = Field(50000, gt=0)
    """Longer reasoning is left alone."""
    max_trace_chars: int = Field(2000, gt=0)
    """A longer trace is rejected."""


class ReasoningZipSettings(Section):
    enabled: bool = False
    """Zip the reasoning of new replies."""
    mode: Literal["llama-only", "local-only", "all", "disabled"] = "local-only"
    """Whose reasoning: llama.cpp's, any local server's, any model's, or nobody's."""
    storage_mode: Literal["compact-new", "off"] = "compact-new"
    """With `off`, replies are left as they are."""
    compression_role: Literal["balanced", "grug", "ultra-grug"] = "grug"
    """How terse a trace is, from least to most."""
    inject_prompt: bool = False
    """Ask the main model, in its system message, to reason tersely."""
    footer_status: str = "🗜️ Zip"
    """Read from global settings only."""
    tool_loops: bool = False
    """Zip reasoning beside tool calls too."""
    llama_cpp_slots: SlotSettings = Field(default_factory=SlotSettings)
    compactor: CompactorSettings = Field(default_factory=CompactorSettings)
    thresholds: ThresholdSettings = Field(default_factory=ThresholdSettings)


class ProviderModel(Section):
    id: str
    context_window: int | None = Field(None, gt=0)
    prices: Prices | None = None


class Provider(Section):
    api: ApiName
    base_url: Url
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    models: list[ProviderModel] | None = None
    """Without it, the provider is asked."""


class Settings(Section):
    """A turnfold settings file."""

    compress: CompressSettings = Field(default_factory=CompressSettings)
    cache: CacheSettings = Field(default_factory=CacheSettings)
    compaction: CompactionSettings = Field(default_factory=CompactionSettings)
    reasoning_zip: ReasoningZipSettings = Field(default_factory=ReasoningZipSettings)
    providers: dict[str, Provider] = Field(default_factory=dict)
    """Endpoints for turnfold's own model calls, beside the presets."""
