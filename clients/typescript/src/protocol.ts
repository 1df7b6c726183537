// Generated from docs/schema/protocol.json by `npm run generate` in clients/.

export interface Protocol {
  initializationOptions: InitializationOptions;
  hostToSidecar: {
    /**
     * Returns the request to send in place of this one. Never waits for a model.
     */
    transformRequest: {
      params: TransformRequestParams;
      result: TransformRequestResult;
    };
    /**
     * Tells a model's URL from any other, so that other uploads need not be handed over.
     */
    recogniseUrl: {
      params: RecogniseUrlParams;
      result: RecogniseUrlResult;
    };
    /**
     * Reports how the provider answered. A refusal may earn a repaired request.
     */
    onResponse: {
      params: OnResponseParams;
      result: OnResponseResult;
    };
    /**
     * Records the assistant's message, and returns the one for the host to store.
     */
    onMessageEnd: {
      params: OnMessageEndParams;
      result: OnMessageEndResult;
    };
    /**
     * Starts the work that the next request will need.
     */
    onTurnEnd: {
      params: OnTurnEndParams;
      result: OnTurnEndResult;
    };
    /**
     * Says that the host has closed a session and its subagents.
     */
    onSessionEnd: {
      params: SessionParams;
      result: Empty;
    };
    /**
     * Replaces the history so far with a checkpoint.
     */
    compact: {
      params: CompactParams;
      result: CompactResult;
    };
    /**
     * Reads a folded span's original, or searches originals.
     */
    recall: {
      params: RecallParams;
      result: RecallResult;
    };
    /**
     * Savings, usage, and why a feature is idle.
     */
    status: {
      params: StatusParams;
      result: Status;
    };
    /**
     * The session's folded spans.
     */
    listSpans: {
      params: SessionParams;
      result: ListSpansResult;
    };
    /**
     * The size of each request, and what the last one folded, kept and why.
     */
    explain: {
      params: ExplainParams;
      result: ExplainResult;
    };
    /**
     * The models that could write forms now.
     */
    listModels: {
      params: Empty;
      result: Models;
    };
    /**
     * Tells the sidecar which models the host's `complete` can reach.
     */
    setHostModels: {
      params: Models;
      result: Empty;
    };
    /**
     * Chooses who writes forms. Rejects an unknown or unauthenticated model.
     */
    setCompressionModel: {
      params: SetCompressionModelParams;
      result: SetCompressionModelResult;
    };
    /**
     * Chooses what is folded.
     */
    setStrategy: {
      params: SetStrategyParams;
      result: SetStrategyResult;
    };
    /**
     * Pauses or resumes folding. Every process follows.
     */
    setPaused: {
      params: SetPausedParams;
      result: Empty;
    };
    /**
     * Reads or switches reasoning zip.
     */
    setReasoningZip: {
      params: SetReasoningZipParams;
      result: SetReasoningZipResult;
    };
    /**
     * Hands back entries from the host's session file, so that nothing is paid for twice.
     */
    restoreEntries: {
      params: RestoreEntriesParams;
      result: RestoreEntriesResult;
    };
  };
  sidecarToHost: {
    /**
     * The `status` result, when it changes.
     */
    statusChanged: {
      params: Status;
    };
    /**
     * A form or checkpoint has been written.
     */
    entryAdded: {
      params: EntryAddedParams;
    };
    /**
     * One model call through the host's own registry and login.
     */
    complete: {
      params: CompleteParams;
      result: CompleteResult;
    };
  };
}
export interface InitializationOptions {
  /**
   * As in a settings file; overrides the files.
   *
   * @default null
   */
  settings?: {
    [k: string]: unknown;
  } | null;
  /**
   * As in a settings file; lies under the files.
   *
   * @default null
   */
  defaults?: {
    [k: string]: unknown;
  } | null;
  /**
   * The host's name, such as `pi`, by which savings are broken down.
   *
   * @default null
   */
  agent?: string | null;
  /**
   * @default null
   */
  settingsFiles?: SettingsFiles | null;
  /**
   * Store nothing on disk.
   *
   * @default false
   */
  ephemeral?: boolean;
  /**
   * The host answers `complete`.
   *
   * @default false
   */
  complete?: boolean;
  /**
   * How the model can recall: a tool's name, or a command.
   *
   * @default null
   */
  recall?: string | null;
  /**
   * Send `statusChanged` for the whole project, other processes' sessions included.
   *
   * @default false
   */
  watch?: boolean;
}
/**
 * A host's own settings files. They are read and never written.
 */
export interface SettingsFiles {
  /**
   * @default null
   */
  global?: string | null;
  /**
   * @default null
   */
  project?: string | null;
  /**
   * A file that holds the keys of the `compaction` section at its top level.
   *
   * @default null
   */
  compaction?: string | null;
}
export interface TransformRequestParams {
  /**
   * Stands for `api` and `baseUrl`, and for `model` where the URL names it.
   *
   * @default null
   */
  url?: string | null;
  /**
   * `openai-completions`, `openai-responses`, `openai-codex-responses`, `anthropic-messages` or
   * `google-generative-ai`. Requests in any other format go out untouched.
   *
   * @default ""
   */
  api?: string;
  /**
   * Defaults to the body's.
   *
   * @default null
   */
  model?: string | null;
  /**
   * @default null
   */
  provider?: string | null;
  /**
   * @default null
   */
  baseUrl?: string | null;
  /**
   * The request's own headers. Never stored or logged.
   *
   * @default null
   */
  headers?: {
    [k: string]: string;
  } | null;
  /**
   * @default null
   */
  contextWindow?: number | null;
  /**
   * @default null
   */
  prices?: Prices | null;
  sessionId: string;
  body: {
    [k: string]: unknown;
  };
  /**
   * `side` marks titles, a host's own summaries and the like. `warm` marks a request that only
   * keeps the prompt cache warm. Neither changes what is folded.
   *
   * @default "turn"
   */
  kind?: "turn" | "side" | "warm";
  /**
   * The host's name, if not as at `initialize`. Defaults to what the headers show.
   *
   * @default null
   */
  agent?: string | null;
  /**
   * Milliseconds since the epoch; defaults to now.
   *
   * @default null
   */
  timestamp?: number | null;
  /**
   * For a subagent: the session that started it.
   *
   * @default null
   */
  parentSessionId?: string | null;
  /**
   * How the model can recall in this request, if not as at `initialize`. Empty if it cannot.
   *
   * @default null
   */
  recall?: string | null;
  /**
   * Something for the user to see in this session's status.
   *
   * @default null
   */
  warning?: string | null;
}
/**
 * US dollars per million tokens.
 */
export interface Prices {
  input: number;
  /**
   * @default 0
   */
  output?: number;
  /**
   * @default null
   */
  cacheRead?: number | null;
  /**
   * @default null
   */
  cacheWrite?: number | null;
}
export interface TransformRequestResult {
  requestId: string;
  body: {
    [k: string]: unknown;
  };
  /**
   * Headers to set. List values such as `anthropic-beta` already include the caller's.
   */
  headers: {
    [k: string]: string;
  };
  changed: boolean;
  tokens: TokenCounts;
  /**
   * Why nothing was folded.
   *
   * @default null
   */
  reason?: string | null;
}
export interface TokenCounts {
  before: number;
  after: number;
}
export interface RecogniseUrlParams {
  url: string;
}
export interface RecogniseUrlResult {
  /**
   * The format of a request that is posted there. Absent unless it asks a model for a reply.
   *
   * @default null
   */
  api?: string | null;
}
/**
 * Names the request by `requestId`, or after failing open by `sessionId`, target and `body`.
 */
export interface OnResponseParams {
  /**
   * Stands for `api` and `baseUrl`, and for `model` where the URL names it.
   *
   * @default null
   */
  url?: string | null;
  /**
   * `openai-completions`, `openai-responses`, `openai-codex-responses`, `anthropic-messages` or
   * `google-generative-ai`. Requests in any other format go out untouched.
   *
   * @default ""
   */
  api?: string;
  /**
   * Defaults to the body's.
   *
   * @default null
   */
  model?: string | null;
  /**
   * @default null
   */
  provider?: string | null;
  /**
   * @default null
   */
  baseUrl?: string | null;
  /**
   * The request's own headers. Never stored or logged.
   *
   * @default null
   */
  headers?: {
    [k: string]: string;
  } | null;
  /**
   * @default null
   */
  contextWindow?: number | null;
  /**
   * @default null
   */
  prices?: Prices | null;
  /**
   * @default null
   */
  requestId?: string | null;
  /**
   * @default null
   */
  sessionId?: string | null;
  /**
   * @default null
   */
  body?: {
    [k: string]: unknown;
  } | null;
  /**
   * The HTTP status; 0 when the request failed or was abandoned without one.
   */
  status: number;
  /**
   * The provider's raw JSON or event stream. Ends the message, and the turn if it is over.
   *
   * @default null
   */
  reply?:
    | string
    | {
        [k: string]: unknown;
      }
    | {
        [k: string]: unknown;
      }[]
    | null;
  /**
   * @default null
   */
  usage?: {
    [k: string]: unknown;
  } | null;
  /**
   * @default null
   */
  timings?: {
    [k: string]: unknown;
  } | null;
  /**
   * The error body, as text or JSON.
   *
   * @default null
   */
  error?: unknown;
}
export interface OnResponseResult {
  /**
   * To send once instead.
   *
   * @default null
   */
  retry?: TransformRequestResult | null;
  /**
   * If the retry gets a 400 or a 422, give the agent this first error in place of that one.
   *
   * @default null
   */
  errorStands?: boolean | null;
}
export interface OnMessageEndParams {
  sessionId: string;
  /**
   * @default null
   */
  requestId?: string | null;
  /**
   * The assistant's message, in the request's format or as pi's blocks.
   */
  message:
    | {
        [k: string]: unknown;
      }
    | {
        [k: string]: unknown;
      }[];
  /**
   * With false, zip in the background and swap the trace into later requests.
   *
   * @default true
   */
  wait?: boolean;
}
export interface OnMessageEndResult {
  message:
    | {
        [k: string]: unknown;
      }
    | {
        [k: string]: unknown;
      }[];
  changed: boolean;
}
export interface OnTurnEndParams {
  sessionId: string;
  /**
   * Reply once background work is done.
   *
   * @default false
   */
  wait?: boolean;
}
export interface OnTurnEndResult {
  /**
   * Spans that were handed to the compression model.
   */
  queued: number;
}
export interface SessionParams {
  sessionId: string;
}
export interface Empty {
  [k: string]: never;
}
export interface CompactParams {
  /**
   * Stands for `api` and `baseUrl`, and for `model` where the URL names it.
   *
   * @default null
   */
  url?: string | null;
  /**
   * `openai-completions`, `openai-responses`, `openai-codex-responses`, `anthropic-messages` or
   * `google-generative-ai`. Requests in any other format go out untouched.
   *
   * @default ""
   */
  api?: string;
  /**
   * Defaults to the body's.
   *
   * @default null
   */
  model?: string | null;
  /**
   * @default null
   */
  provider?: string | null;
  /**
   * @default null
   */
  baseUrl?: string | null;
  /**
   * The request's own headers. Never stored or logged.
   *
   * @default null
   */
  headers?: {
    [k: string]: string;
  } | null;
  /**
   * @default null
   */
  contextWindow?: number | null;
  /**
   * @default null
   */
  prices?: Prices | null;
  sessionId: string;
  /**
   * Defaults to the last turn request and its recorded reply.
   *
   * @default null
   */
  body?: {
    [k: string]: unknown;
  } | null;
  /**
   * Trailing messages that the host keeps.
   *
   * @default 0
   */
  keep?: number;
  /**
   * @default null
   */
  instructions?: string | null;
}
export interface CompactResult {
  /**
   * With `none`, the host should do its own.
   */
  strategy: "openai-v2" | "openai-v1" | "anthropic" | "model" | "none";
  /**
   * @default null
   */
  summary?: string | null;
  /**
   * @default null
   */
  checkpointId?: string | null;
  /**
   * @default null
   */
  usage?: Usage | null;
  /**
   * @default null
   */
  reason?: string | null;
}
export interface Usage {
  /**
   * Input that was neither read from the cache nor written to it.
   *
   * @default 0
   */
  inputTokens?: number;
  /**
   * @default 0
   */
  outputTokens?: number;
  /**
   * @default 0
   */
  cacheReadTokens?: number;
  /**
   * @default 0
   */
  cacheWriteTokens?: number;
  /**
   * The part of those writes that lasts for an hour, where the provider says.
   *
   * @default null
   */
  hourCacheWriteTokens?: number | null;
  /**
   * US dollars, where the model's prices are known.
   *
   * @default null
   */
  cost?: number | null;
}
export interface RecallParams {
  /**
   * @default null
   */
  sessionId?: string | null;
  /**
   * A form's id, to read its original.
   *
   * @default null
   */
  id?: string | null;
  /**
   * Words to search the project's originals for.
   *
   * @default null
   */
  query?: string | null;
  /**
   * @default 0
   */
  offset?: number;
}
export interface RecallResult {
  text: string;
  /**
   * @default null
   */
  nextOffset?: number | null;
}
export interface StatusParams {
  /**
   * Without it: all sessions in or below the project's folder, other processes' included.
   *
   * @default null
   */
  sessionId?: string | null;
}
export interface Status {
  /**
   * @default null
   */
  sessionId?: string | null;
  /**
   * The project's root, which may lie above the folder that was opened.
   *
   * @default null
   */
  project?: string | null;
  /**
   * The status line.
   */
  text: string;
  /**
   * To show after `text`: the money saved or lost, and which session is meant if in doubt.
   *
   * @default null
   */
  detail?: string | null;
  /**
   * @default null
   */
  warning?: string | null;
  compress: CompressStatus;
  compaction: CompactionStatus;
  reasoningZip: ReasoningZipStatus;
  /**
   * turnfold's own model calls.
   */
  usage: ModelUsage[];
  /**
   * Estimated US dollars saved under prompt caching, less `usage`. Negative for a loss.
   *
   * @default null
   */
  netSaving?: number | null;
  /**
   * Of all `sessions` whose prices are known.
   *
   * @default null
   */
  bill?: Bill | null;
  /**
   * Those that `bill` leaves out, for want of a price.
   *
   * @default []
   */
  unpricedModels?: string[];
  /**
   * @default []
   */
  providers?: ProviderRecord[];
  /**
   * Newest first, each followed by its subagents. `text` and `compress` describe the first. Of
   * several at work together, that is the last to have set to work.
   */
  sessions: SessionSummary[];
  /**
   * How many sessions there are in projects outside this folder.
   *
   * @default 0
   */
  sessionsElsewhere?: number;
  settingsFiles: {
    global?: string;
    project?: string;
  };
}
export interface CompressStatus {
  model: string | null;
  strategy: "turns" | "adaptive";
  active: boolean;
  /**
   * @default false
   */
  paused?: boolean;
  /**
   * A compression call is running or waiting.
   */
  working: boolean;
  /**
   * Why nothing is being folded.
   *
   * @default null
   */
  reason?: string | null;
  spans: number;
  /**
   * On each request, as the view stands.
   */
  tokensSaved: number;
  /**
   * Over all requests so far.
   */
  totalTokensSaved: number;
}
export interface CompactionStatus {
  enabled: boolean;
  checkpoints: number;
  /**
   * On each request, as the view stands.
   */
  tokensSaved: number;
  usage: Usage;
}
export interface ReasoningZipStatus {
  enabled: boolean;
  /**
   * Text for the host's footer, while zipping is on.
   *
   * @default null
   */
  footer?: string | null;
  /**
   * Why nothing is being zipped.
   *
   * @default null
   */
  reason?: string | null;
  traces: number;
  storedTokensSaved: number;
  /**
   * The part of the stored saving that the chat template would have sent again.
   */
  promptTokensSaved: number;
}
export interface ModelUsage {
  /**
   * Input that was neither read from the cache nor written to it.
   *
   * @default 0
   */
  inputTokens?: number;
  /**
   * @default 0
   */
  outputTokens?: number;
  /**
   * @default 0
   */
  cacheReadTokens?: number;
  /**
   * @default 0
   */
  cacheWriteTokens?: number;
  /**
   * The part of those writes that lasts for an hour, where the provider says.
   *
   * @default null
   */
  hourCacheWriteTokens?: number | null;
  /**
   * US dollars, where the model's prices are known.
   *
   * @default null
   */
  cost?: number | null;
  feature: "compress" | "compaction" | "reasoningZip";
  model: string;
  calls: number;
}
/**
 * What input has cost under prompt caching, in US dollars. Output is left out.
 */
export interface Bill {
  /**
   * An estimate of the same requests without turnfold.
   */
  before: number;
  /**
   * The requests as they were sent, and turnfold's own model calls.
   */
  after: number;
  /**
   * The part of `after` that paid for those calls.
   */
  ownCalls: number;
  /**
   * The part of `after` that paid for the agent to fetch folded text again.
   *
   * @default 0
   */
  rereads?: number;
  /**
   * How much it fetched again, recalls included.
   *
   * @default 0
   */
  rereadTokens?: number;
  /**
   * How many requests turnfold made to keep the cache warm through a pause.
   *
   * @default 0
   */
  keepAlives?: number;
  /**
   * The part of `after` that paid for them.
   *
   * @default 0
   */
  keepAliveCost?: number;
  /**
   * The part of `before` that they spared, by keeping a cache that would have expired.
   *
   * @default 0
   */
  keepAliveGain?: number;
  /**
   * A plan that paid for any of the requests. The dollars are then API prices, not money.
   *
   * @default null
   */
  subscription?: "claude" | "chatgpt" | null;
  /**
   * Turn requests, those of subagents included. Side requests are billed, and not counted.
   *
   * @default 0
   */
  requests?: number;
  /**
   * How many of them are billed from the provider's own usage. The rest are estimated.
   */
  reportedRequests: number;
  /**
   * The difference in words, such as `$0.42 saved` or `$0.07 lost`.
   */
  text: string;
}
/**
 * How a provider has taken folded requests.
 */
export interface ProviderRecord {
  /**
   * Its host name, or else the name that the agent gave it.
   */
  provider: string;
  accepted: number;
  refused: number;
  /**
   * The accepted ones whose usage was reported.
   */
  cacheChecks: number;
  /**
   * Those of them that read from the cache about as much as turnfold expected.
   */
  asPredicted: number;
  /**
   * The same in words, to follow the provider's name.
   */
  text: string;
}
export interface SessionSummary {
  sessionId: string;
  /**
   * Set for a subagent.
   *
   * @default null
   */
  parentSessionId?: string | null;
  /**
   * The root of the project that the agent works in.
   *
   * @default null
   */
  project?: string | null;
  /**
   * The first words of its first prompt, masked.
   *
   * @default null
   */
  prompt?: string | null;
  /**
   * The model that the host talks to.
   */
  model: string;
  updatedAt: number;
  requests: number;
  spans: number;
  /**
   * Of the last request.
   */
  tokens: TokenCounts;
  /**
   * With its subagents', less what they all read again.
   */
  totalTokensSaved: number;
  /**
   * With its subagents', where prices are known.
   *
   * @default null
   */
  bill?: Bill | null;
  /**
   * The host's name, such as `Claude Code`.
   *
   * @default null
   */
  agent?: string | null;
  /**
   * Whether its next request may be folded.
   *
   * @default true
   */
  active?: boolean;
  /**
   * @default false
   */
  paused?: boolean;
  /**
   * Its host has said that it is over.
   *
   * @default false
   */
  ended?: boolean;
  /**
   * What it folds with now. Its agent may have set this for itself.
   *
   * @default null
   */
  compressionModel?: string | null;
  /**
   * Likewise.
   *
   * @default null
   */
  strategy?: "turns" | "adaptive" | null;
  /**
   * Why nothing is being folded.
   *
   * @default null
   */
  reason?: string | null;
  /**
   * @default null
   */
  warning?: string | null;
}
export interface ListSpansResult {
  /**
   * Those in the session's last request, in order.
   */
  spans: Span[];
  /**
   * Those that were sent before, and can still be recalled.
   *
   * @default []
   */
  earlier?: Span[];
}
export interface Span {
  id: string;
  /**
   * What stands in for the span, with credential-shaped strings masked.
   */
  form: string;
  tokensBefore: number;
  tokensAfter: number;
  /**
   * Who wrote the form.
   */
  model: string;
  /**
   * The turn in which it begins, counted from 1.
   *
   * @default null
   */
  turn?: number | null;
  /**
   * In words, such as `turns 1-3` or `turn 4, steps 1-12`.
   *
   * @default null
   */
  place?: string | null;
  /**
   * The first words of the first prompt in it, or else of its turn's, masked.
   *
   * @default null
   */
  prompt?: string | null;
}
export interface ExplainParams {
  sessionId: string;
  /**
   * How many calls to leave out, from the oldest.
   *
   * @default 0
   */
  since?: number;
}
export interface ExplainResult {
  /**
   * The session's turn requests, oldest first.
   */
  calls: CallSize[];
  /**
   * The last request, from its first message to its last.
   */
  stretches: Stretch[];
}
export interface CallSize {
  before: number;
  after: number;
  timestamp: number;
  /**
   * The estimated input bill without turnfold, in uncached input tokens.
   */
  billBefore: number;
  /**
   * The bill as sent: from the provider's usage if that was reported, or else estimated.
   */
  billAfter: number;
  /**
   * Tokens that a warm cache lacked only because of turnfold's edits.
   *
   * @default 0
   */
  rewritten?: number;
  /**
   * The provider's own count of `after`.
   *
   * @default null
   */
  reported?: number | null;
}
/**
 * Neighbouring messages that a view treats alike.
 */
export interface Stretch {
  start: number;
  end: number;
  /**
   * Set where the messages were folded.
   *
   * @default null
   */
  spanId?: string | null;
  tokensBefore: number;
  tokensAfter: number;
  why: string;
}
export interface Models {
  models: ModelInfo[];
}
export interface ModelInfo {
  /**
   * `provider/model-id`, or `builtin`.
   */
  id: string;
  /**
   * @default null
   */
  contextWindow?: number | null;
  /**
   * From a host: lets calls to a local server wait their turn and keep to their slot.
   *
   * @default null
   */
  baseUrl?: string | null;
}
export interface SetCompressionModelParams {
  /**
   * `provider/model-id`, `builtin` or `off`.
   */
  model: string;
  /**
   * From a watcher: change the settings of this session's project.
   *
   * @default null
   */
  sessionId?: string | null;
}
export interface SetCompressionModelResult {
  model: string | null;
  scope: "global" | "project";
  /**
   * Names the sessions at work that the change does not reach.
   *
   * @default null
   */
  notice?: string | null;
}
export interface SetStrategyParams {
  strategy: "turns" | "adaptive";
  /**
   * From a watcher: change the settings of this session's project.
   *
   * @default null
   */
  sessionId?: string | null;
}
export interface SetStrategyResult {
  strategy: "turns" | "adaptive";
  scope: "global" | "project";
  /**
   * Names the sessions at work that the change does not reach.
   *
   * @default null
   */
  notice?: string | null;
}
export interface SetPausedParams {
  paused: boolean;
  /**
   * With its subagents. Without it: the folder, and the projects below it.
   *
   * @default null
   */
  sessionId?: string | null;
}
export interface SetReasoningZipParams {
  action: "status" | "enable" | "disable" | "toggle";
  /**
   * @default null
   */
  scope?: "global" | "project" | null;
}
export interface SetReasoningZipResult {
  enabled: boolean;
  scope: "global" | "project";
}
export interface RestoreEntriesParams {
  sessionId: string;
  /**
   * As `entryAdded` gave them. Anything else is skipped.
   */
  entries: unknown[];
}
export interface RestoreEntriesResult {
  restored: number;
}
export interface EntryAddedParams {
  sessionId: string;
  entry: Entry;
}
/**
 * Paid work, for hosts that keep it in their own session file.
 */
export interface Entry {
  type: "compress-span" | "checkpoint";
  id: string;
  /**
   * @default null
   */
  model?: string | null;
  /**
   * @default null
   */
  usage?: Usage | null;
  /**
   * Opaque to the host.
   */
  data: {
    [k: string]: unknown;
  };
}
/**
 * One call as a fresh conversation, without cache retention.
 */
export interface CompleteParams {
  model: string;
  system: string;
  prompt: string;
  maxTokens: number;
  /**
   * @default "off"
   */
  thinkingLevel?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  /**
   * Fields to add to the provider's request body, such as llama.cpp's `id_slot`.
   *
   * @default null
   */
  extraBody?: {
    [k: string]: unknown;
  } | null;
}
export interface CompleteResult {
  text: string;
  /**
   * Anything but `stop` means that the text is cut off, refused or an error.
   *
   * @default "stop"
   */
  stopReason?: string;
  /**
   * @default null
   */
  usage?: Usage | null;
}
