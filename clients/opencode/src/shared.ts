/** What the two versions of OpenCode have in common. */

import { type InitializationOptions, recallTool, Sidecar } from "turnfold-client";

/** How long an exit waits for a note that a model is writing. */
export const PARTING_MS = 10_000;
/** In a subagent's requests, names the session that started it. */
export const PARENT_HEADER = "x-parent-session-id";
const INFORMATION = 3;

interface Cost {
  input: number;
  output: number;
  cache: { read: number; write: number };
}

export function sidecarFor(root: string, settings?: InitializationOptions["settings"]): Sidecar {
  const [command, ...args] = TURNFOLD_COMMAND;
  const options = {
    agent: "OpenCode",
    recall: recallTool.name,
    defaults: TURNFOLD_DEFAULTS,
    settings,
  };
  return new Sidecar({ command, args, root, options });
}

/** A model's window and prices. OpenCode gives zero for a price that it does not know. */
export function traitsOf(limit?: { context: number }, cost?: Cost) {
  if (!cost?.input) return { contextWindow: limit?.context };
  const { input, output, cache } = cost;
  const prices = { input, output, cacheRead: cache.read, cacheWrite: cache.write };
  return { contextWindow: limit?.context, prices };
}

export function toastOf({ type, message }: { type: number; message: string }) {
  return { title: "turnfold", message, variant: type < INFORMATION ? "warning" : "info" } as const;
}
