import { EventEmitter } from "node:events";
import { pathToFileURL } from "node:url";
import type { CancellationToken } from "vscode-jsonrpc/node";
import { Child, SidecarLost, SidecarTimeout } from "./child.ts";
import { EncodedParams } from "./json.ts";
import type {
  CompleteParams,
  CompleteResult,
  EntryAddedParams,
  InitializationOptions,
  Protocol,
  Status,
  TransformRequestResult,
} from "./protocol.ts";

const DEFAULT_TIMEOUT_MS = 15_000;
const MS_PER_MB = 1000;
const MODEL_TIMEOUT_MS = 15 * 60_000;
const REST_MS = 60_000;
const WARNING = 2;

export type Method = keyof Protocol["hostToSidecar"];
/** Wherever a request body goes, its JSON text may go instead. */
export type Params<M extends Method> = WithText<Protocol["hostToSidecar"][M]["params"]>;
export type Result<M extends Method> = Protocol["hostToSidecar"][M]["result"];
type WithText<P> = { [K in keyof P]: K extends "body" ? P[K] | string : P[K] };

export interface SidecarOptions {
  /** Defaults to `turnfold`. */
  command?: string;
  /** Defaults to `["serve"]`. */
  args?: string[];
  /** The project's folder. Defaults to the working directory; `null` means no project. */
  root?: string | null;
  options?: InitializationOptions;
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  /** The deadline of a call, including any start. Each MB of the call adds a second. */
  timeoutMs?: number;
  /** Makes the sidecar's model calls with the host's own login. */
  complete?: (params: CompleteParams, signal: AbortSignal) => Promise<CompleteResult>;
}

export interface SidecarEvents {
  /** A process has been spawned. Requests made by a listener reach it before any other. */
  start: [];
  statusChanged: [Status];
  entryAdded: [EntryAddedParams];
  /** For the user. `type` is 1 for an error, 2 for a warning and 3 for information. */
  message: [{ type: number; message: string }];
  log: [string];
  /** The process is gone, other than by `close`. The next call starts another. */
  exit: [SidecarLost];
}

/** A turnfold sidecar. The process starts with the first call, and again after it has died. */
export class Sidecar extends EventEmitter<SidecarEvents> {
  readonly #options: SidecarOptions;
  readonly #children = new Set<Child>();
  readonly #modelUrls = new Set<string>();
  /** The last params of `setHostModels`, for a restart. */
  #hostModels: EncodedParams | undefined;
  #isClosed = false;
  #isStarting = false;
  #isFailingOpen = false;
  #restsUntil = 0;

  constructor(options: SidecarOptions = {}) {
    super();
    this.#options = options;
  }

  /** Starts the process ahead of the first call. */
  start(): void {
    this.#child();
  }

  /**
   * Calls a method, and once more on a new process if the sidecar dies or hangs. Rejects with a
   * `ResponseError` if the sidecar refuses the call, and with `SidecarLost` if it stays away.
   */
  async request<M extends Method>(
    method: M,
    params: Params<M>,
    signal?: AbortSignal,
  ): Promise<Result<M>> {
    const encoded = new EncodedParams(params);
    const awaitsModel = waitsForModel(method, params);
    const usualMs = this.#options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const ms = awaitsModel ? MODEL_TIMEOUT_MS : usualMs + (encoded.text.length >> 20) * MS_PER_MB;
    // Each start would repeat a `start` listener's calls, so retrying them would never end.
    for (let isLastTry = this.#isStarting; ; isLastTry = true) {
      const child = this.#child();
      try {
        const result = await child.call<Result<M>>(method, encoded, ms, signal);
        if (method === "setHostModels") this.#hostModels = encoded;
        return result;
      } catch (error) {
        if (!(error instanceof SidecarLost)) throw error;
        if (awaitsModel && error instanceof SidecarTimeout) throw error;
        child.kill();
        if (isLastTry) throw error;
      }
    }
  }

  /** True also if the sidecar cannot say, so that a refusal may still be repaired. */
  async isModelUrl(url: string, signal?: AbortSignal): Promise<boolean> {
    if (this.#modelUrls.has(url)) return true;
    const result = await this.#requestOrFailOpen("recogniseUrl", { url }, signal);
    if (result?.api) this.#modelUrls.add(url);
    return !result || Boolean(result.api);
  }

  /** Fails open: `undefined` means that the caller should send its own request. */
  async transformRequest(
    params: Params<"transformRequest">,
    signal?: AbortSignal,
  ): Promise<TransformRequestResult | undefined> {
    const result = await this.#requestOrFailOpen("transformRequest", params, signal);
    if (result) this.#isFailingOpen = false;
    return result;
  }

  /** Waits up to `ms` for forms that are being written, which closing would pay for and lose. */
  async settle(sessionId: string, ms: number): Promise<void> {
    if (!this.#children.size) return;
    const signal = AbortSignal.timeout(ms);
    try {
      const { compress } = await this.request("status", { sessionId }, signal);
      if (compress.working) await this.request("onTurnEnd", { sessionId, wait: true }, signal);
    } catch {
      // The next run writes them.
    }
  }

  /** Has a warning shown wherever the sidecar's own are. */
  warn(message: string): void {
    this.emit("message", { type: WARNING, message });
  }

  /** Says that these sessions are over, once each has settled, and closes. */
  async leave(sessionIds: Iterable<string>, ms: number): Promise<void> {
    const end = async (sessionId: string) => {
      await this.settle(sessionId, ms);
      await this.request("onSessionEnd", { sessionId }, AbortSignal.timeout(ms)).catch(() => {});
    };
    if (this.#children.size) await Promise.all([...sessionIds].map(end));
    await this.close();
  }

  /** Resolves once the process has ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#children].map((child) => child.close()));
  }

  /** For a call that holds up a request. Tells the user of the first of a run of faults. */
  async #requestOrFailOpen<M extends Method>(method: M, params: Params<M>, signal?: AbortSignal) {
    if (Date.now() < this.#restsUntil) return undefined;
    try {
      return await this.request(method, params, signal);
    } catch (error) {
      if (signal?.aborted) return undefined;
      // A sidecar that hangs twice would otherwise cost every request two deadlines.
      if (error instanceof SidecarTimeout) this.#restsUntil = Date.now() + REST_MS;
      if (!this.#isFailingOpen) {
        this.warn(`Requests are going out unchanged: ${(error as Error).message}.`);
      }
      this.#isFailingOpen = true;
      return undefined;
    }
  }

  #child(): Child {
    if (this.#isClosed) throw new Error("the sidecar has been closed");
    return [...this.#children].find((child) => child.isAlive) ?? this.#spawn();
  }

  #spawn(): Child {
    const { command = "turnfold", args = ["serve"], root = ".", options, env } = this.#options;
    const child = new Child(command, args, { ...process.env, ...env });
    this.#children.add(child);
    this.#listen(child);
    // The sidecar takes messages in order, so nothing needs to wait for this answer.
    child.connection
      .sendRequest("initialize", {
        processId: process.pid,
        rootUri: root === null ? null : pathToFileURL(root).href,
        capabilities: {},
        initializationOptions: { complete: Boolean(this.#options.complete), ...options },
      })
      .catch(() => child.kill());
    child.connection.sendNotification("initialized", {}).catch(() => child.kill());
    if (this.#hostModels) {
      child.connection.sendRequest("setHostModels", this.#hostModels).catch(() => {});
    }
    this.#isStarting = true;
    this.emit("start");
    this.#isStarting = false;
    return child;
  }

  #listen(child: Child): void {
    const { connection } = child;
    const { complete } = this.#options;
    connection.onNotification("statusChanged", (status) => void this.emit("statusChanged", status));
    connection.onNotification("entryAdded", (added) => void this.emit("entryAdded", added));
    connection.onNotification("window/showMessage", (shown) => void this.emit("message", shown));
    connection.onNotification("window/logMessage", ({ message }) => void this.emit("log", message));
    child.process.stderr.setEncoding("utf8").on("data", (text) => this.emit("log", text.trimEnd()));
    if (complete) {
      connection.onRequest("complete", async (params: CompleteParams, token: CancellationToken) => {
        const call = new AbortController();
        token.onCancellationRequested(() => call.abort());
        const watch = connection.onDispose(() => call.abort());
        return complete(params, call.signal).finally(() => watch.dispose());
      });
    }
    void child.ended.then((reason) => {
      this.#children.delete(child);
      if (!this.#isClosed) this.emit("exit", reason);
    });
  }
}

function waitsForModel(method: Method, params: object): boolean {
  const waits = "wait" in params ? Boolean(params.wait) : method === "onMessageEnd";
  return waits || method === "compact";
}
