/** One workspace folder, and the sidecar that watches its agents. */

import {
  type Method,
  type Params,
  type Result,
  type SessionSummary,
  Sidecar,
  type Status,
} from "turnfold-client";
import type * as vscode from "vscode";
import { folderName } from "./format.ts";
import { findProgram } from "./program.ts";

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 60_000;

export class Project {
  /** Unset while the sidecar starts, and once it has stopped. */
  status?: Status;
  /** Why no sidecar is running. */
  failure?: Error;
  #sidecar?: Promise<Sidecar | undefined>;
  #retry?: NodeJS.Timeout;
  #retryMs = FIRST_RETRY_MS;

  constructor(
    readonly folder: vscode.WorkspaceFolder,
    private readonly log: vscode.LogOutputChannel,
    private readonly changed: () => void,
    private readonly workspace: { all: Project[] },
  ) {}

  /** Two folders of one repository have the same root, and so the same sessions. */
  get root(): string {
    return this.status?.project ?? this.folder.uri.fsPath;
  }

  /** What to call it, with as much of its path as tells it from the workspace's other projects. */
  get name(): string {
    const own = this.#ownName;
    const alike = this.workspace.all.filter(
      (other) => other.root !== this.root && other.#ownName === own,
    );
    if (!alike.length) return own;
    const apart = this.root
      .split(/[\\/]/)
      .findLast((part) => alike.every(({ root }) => !root.split(/[\\/]/).includes(part)));
    return `${own} (${apart ?? this.root})`;
  }

  /** The name that the workspace gives the folder, or else its repository's. */
  get #ownName(): string {
    const { name, uri } = this.folder;
    return name === folderName(uri.fsPath) ? folderName(this.root) : name;
  }

  /** The session with that id, or else the one that the status bar describes. */
  session(id?: string): SessionSummary | undefined {
    const sessions = this.status?.sessions ?? [];
    return sessions.find(({ sessionId }) => sessionId === id) ?? sessions[0];
  }

  async request<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    const sidecar = await this.#sidecar;
    if (!sidecar) throw this.failure ?? new Error("the sidecar has been closed");
    return sidecar.request(method, params);
  }

  /** Starts afresh, without the back-off that earlier failures have earned. */
  start(): void {
    this.#retryMs = FIRST_RETRY_MS;
    this.#show(undefined, undefined);
    this.#replace();
  }

  async close(): Promise<void> {
    clearTimeout(this.#retry);
    const closing = this.#sidecar;
    this.#sidecar = undefined;
    await (await closing)?.close();
  }

  #replace(): void {
    this.#sidecar = this.close()
      .then(findProgram)
      .then((command) => this.#spawn(command))
      .catch((error: Error) => void this.#show(undefined, error));
  }

  #spawn(command: string): Sidecar {
    const { name, uri } = this.folder;
    const sidecar = new Sidecar({ command, root: uri.fsPath, options: { watch: true } });
    const started = Date.now();
    sidecar.on("start", () => this.log.info(`${name}: started ${command}`));
    sidecar.on("log", (text) => this.log.info(`${name}: ${text}`));
    sidecar.on("message", ({ message }) => this.log.warn(`${name}: ${message}`));
    sidecar.on("statusChanged", (status) => this.#show(status, undefined));
    sidecar.on("exit", (reason) => {
      if (Date.now() - started > LONGEST_RETRY_MS) this.#retryMs = FIRST_RETRY_MS;
      this.#show(undefined, reason);
      this.#retryLater();
    });
    sidecar.start();
    return sidecar;
  }

  #retryLater(): void {
    this.log.info(`${this.folder.name}: restarting in ${this.#retryMs / 1000} s`);
    this.#retry = setTimeout(() => this.#replace(), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, LONGEST_RETRY_MS);
  }

  #show(status: Status | undefined, failure: Error | undefined): void {
    clearTimeout(this.#retry);
    if (failure) this.log.error(`${this.folder.name}: ${failure.message}`);
    this.status = status;
    this.failure = failure;
    this.changed();
  }
}
