import { join } from "node:path";
import {
  CONFIG_DIR_NAME,
  type ExtensionAPI,
  type ExtensionContext,
  getAgentDir,
} from "@earendil-works/pi-coding-agent";
import { recallTool, Sidecar, type Status } from "turnfold-client";
import { complete, hostModels } from "./models.ts";
import { UsageReport } from "./usage.ts";

// Every extension shares these names, and others keep checkpoints too.
const ENTRY_TYPES = { "compress-span": "compress-span", checkpoint: "turnfold-checkpoint" };
// Somebody is waiting for an interactive pi to quit. A script would rather keep its forms.
const PARTING_MS = { interactive: 2000, scripted: 30_000 };
const LEVELS = [undefined, "error", "warning"] as const;

/** Ties a sidecar to one pi session: its file, its footer, its usage report and its models. */
export class Link {
  readonly #pi: ExtensionAPI;
  readonly #usage: UsageReport;
  #session: { ctx: ExtensionContext; sidecar: Sidecar } | undefined;
  #offeredModels = "";

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
    this.#usage = new UsageReport(pi);
  }

  get sidecar(): Sidecar {
    return this.#opened().sidecar;
  }

  get sessionId(): string {
    return this.#opened().ctx.sessionManager.getSessionId();
  }

  open(ctx: ExtensionContext): void {
    if (this.#session) return;
    const [command, ...args] = TURNFOLD_COMMAND;
    const settingsFiles = {
      global: join(getAgentDir(), "settings.json"),
      project: ctx.isProjectTrusted() ? join(ctx.cwd, CONFIG_DIR_NAME, "settings.json") : null,
      compaction: join(getAgentDir(), "extensions", "pi-better-compaction", "config.json"),
    };
    const hasRecall = this.#pi.getActiveTools().includes(recallTool.name);
    const sidecar = new Sidecar({
      command,
      args,
      root: ctx.cwd,
      options: {
        agent: "pi",
        defaults: TURNFOLD_DEFAULTS,
        settingsFiles,
        settings: { cache: { keepWarm: false } }, // pi does that by itself
        recall: hasRecall ? recallTool.name : null,
      },
      complete: (call, signal) => complete(ctx, call, signal),
    });
    this.#session = { ctx, sidecar };
    sidecar.on("start", () => this.#brief());
    sidecar.on("statusChanged", (status) => this.#show(status));
    sidecar.on("message", ({ type, message }) => this.notify(message, LEVELS[type]));
    sidecar.on("entryAdded", ({ entry }) => this.#pi.appendEntry(ENTRY_TYPES[entry.type], entry));
    sidecar.start();
  }

  async close(): Promise<void> {
    if (!this.#session) return;
    const { ctx, sidecar } = this.#session;
    await sidecar.leave([this.sessionId], PARTING_MS[ctx.hasUI ? "interactive" : "scripted"]);
    sidecar.removeAllListeners();
    this.#session = undefined;
  }

  notify(text: string, level: "info" | "warning" | "error" = "info"): void {
    const { ctx } = this.#opened();
    if (ctx.hasUI) ctx.ui.notify(`turnfold: ${text}`, level);
    else console.error(`turnfold: ${text}`);
  }

  async status(): Promise<Status> {
    const status = await this.sidecar.request("status", { sessionId: this.sessionId });
    if (this.#session) this.#show(status);
    return status;
  }

  /** Local providers register their models late, and the user may log in at any time. */
  offerModels(): void {
    const models = hostModels(this.#opened().ctx);
    if (JSON.stringify(models) === this.#offeredModels) return;
    this.#offeredModels = JSON.stringify(models);
    this.sidecar.request("setHostModels", { models }).catch(() => {});
  }

  /** Tells a new process what it cannot know. A failure here shows on the next model request. */
  #brief(): void {
    const { ctx, sidecar } = this.#opened();
    this.#offeredModels = "";
    this.offerModels();
    const entries = ctx.sessionManager
      .getEntries()
      .flatMap((entry) =>
        entry.type === "custom" && Object.values(ENTRY_TYPES).includes(entry.customType)
          ? [entry.data]
          : [],
      );
    sidecar.request("restoreEntries", { sessionId: this.sessionId, entries }).catch(() => {});
    this.status().catch(() => {});
  }

  #show(status: Status): void {
    if (status.sessionId !== this.sessionId) return;
    this.#usage.update(status.usage);
    const { ui, mode } = this.#opened().ctx;
    const dim = (text: string) => (mode === "tui" ? ui.theme.fg("dim", text) : text);
    const line = [status.text, status.detail].filter(Boolean).join(" · ");
    ui.setStatus("compress", status.compress.spans ? dim(line) : undefined);
    ui.setStatus("reasoning-zip", status.reasoningZip.footer ?? undefined);
  }

  #opened() {
    if (!this.#session) throw new Error("turnfold has no open session");
    return this.#session;
  }
}
