/** One sidecar process and the connection to it. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import {
  CancellationTokenSource,
  createMessageConnection,
  ErrorCodes,
  Message,
  type MessageConnection,
  ResponseError,
  StreamMessageReader,
  StreamMessageWriter,
} from "vscode-jsonrpc/node";
import { decoder, EncodedParams, encoder } from "./json.ts";

const PARTING_MS = 5000;

/** The process could not start, ended, or did not answer in time. */
export class SidecarLost extends Error {}

export class SidecarTimeout extends SidecarLost {}

export class Child {
  readonly process: ChildProcessWithoutNullStreams;
  readonly connection: MessageConnection;
  /** Resolves to why the process is gone. */
  readonly ended: Promise<SidecarLost>;
  isAlive = true;
  readonly #callsWithBodies = new Set<(reason: unknown) => void>();

  constructor(command: string, args: string[], env: NodeJS.ProcessEnv) {
    // In its own process group, it outlasts a signal to its host's for as long as parting takes.
    const detached = process.platform !== "win32";
    this.process = spawn(command, args, { env, detached, windowsHide: true });
    const { stdin, stdout, stderr } = this.process;
    const reader = new StreamMessageReader(stdout, { contentTypeDecoder: decoder });
    reader.partialMessageTimeout = 0; // its timer would outlive a process that dies mid-frame
    const writer = new StreamMessageWriter(stdin, { contentTypeEncoder: encoder });
    this.connection = createMessageConnection(reader, writer, undefined, {
      messageStrategy: {
        handleMessage: (message, next) => {
          this.#screen(message);
          return next(message);
        },
      },
    });
    this.connection.onError(() => this.kill());
    this.connection.onClose(() => this.kill());
    this.ended = new Promise<string>((resolve) => {
      this.process.on("error", (error) => resolve(`could not start: ${error.message}`));
      this.process.on("exit", (code, signal) => resolve(`ended (${signal ?? `status ${code}`})`));
    }).then((how) => {
      this.isAlive = false;
      this.connection.dispose();
      return new SidecarLost(`the sidecar ${how}`);
    });
    this.connection.listen();
    // An idle sidecar must not keep its host running. It exits when its input closes.
    for (const handle of [this.process, stdin, stdout, stderr]) {
      (handle as Partial<Socket>).unref?.();
    }
  }

  async call<T>(method: string, params: EncodedParams, ms: number, signal?: AbortSignal) {
    signal?.throwIfAborted();
    const cancellation = new CancellationTokenSource();
    const settled = new AbortController();
    const givenUp = new Promise<never>((_, reject) => {
      const giveUp = (reason: unknown) => {
        cancellation.cancel();
        reject(reason);
      };
      if (params.hasBody) this.#callsWithBodies.add(giveUp);
      settled.signal.onabort = () => this.#callsWithBodies.delete(giveUp);
      signal?.addEventListener("abort", () => giveUp(signal.reason), { signal: settled.signal });
      sleep(ms, undefined, { signal: settled.signal }).then(
        () => giveUp(new SidecarTimeout(`the sidecar did not answer ${method} within ${ms} ms`)),
        () => {},
      );
    });
    try {
      const answer = this.connection.sendRequest<T>(method, params, cancellation.token);
      return await Promise.race([answer, givenUp]);
    } catch (error) {
      if (error instanceof ResponseError && error.code === ErrorCodes.MessageWriteError)
        this.kill();
      throw this.isAlive ? error : await this.#gone();
    } finally {
      settled.abort();
    }
  }

  kill(): void {
    this.isAlive = false;
    this.process.kill("SIGKILL");
  }

  /** Lets the sidecar finish storing its work, then makes sure that it is gone. */
  async close(): Promise<void> {
    const deadline = setTimeout(() => this.kill(), PARTING_MS);
    try {
      await this.call("shutdown", new EncodedParams({}), PARTING_MS);
      await this.connection.sendNotification("exit");
    } catch {
      this.kill();
    }
    await this.#gone();
    clearTimeout(deadline);
  }

  /** An error without an id is about a frame that could not be read. Only a body can cause that. */
  #screen(message: Message): void {
    if (!Message.isResponse(message) || message.id !== null || !message.error) return;
    const refusal = new ResponseError(message.error.code, message.error.message);
    for (const giveUp of this.#callsWithBodies) giveUp(refusal);
  }

  #gone(): Promise<SidecarLost> {
    this.process.ref();
    return this.ended;
  }
}
