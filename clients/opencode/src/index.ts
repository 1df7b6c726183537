/** The OpenCode plugin. OpenCode calls every export of this module as a plugin. */

import type { Plugin, ToolDefinition } from "@opencode-ai/plugin";
import { recallTool, Sidecar } from "turnfold-client";
import { Interceptor } from "./interceptor.ts";

const SIDE_AGENTS = ["title", "summary", "compaction"];
const PARTING_MS = 10_000;
const INFORMATION = 3;

export const turnfold: Plugin = async ({ client, directory }) => {
  const [command, ...args] = TURNFOLD_COMMAND;
  const options = { recall: recallTool.name };
  const sidecar = new Sidecar({ command, args, root: directory, options });
  const interceptor = new Interceptor(sidecar);
  let lastSession: string | undefined;

  const log = (level: "debug" | "warn", message: string) =>
    client.app.log({ body: { service: "turnfold", level, message } }).catch(() => {});
  sidecar.on("log", (text) => log("debug", text));
  sidecar.on("message", ({ type, message }) => {
    const variant = type < INFORMATION ? "warning" : "info";
    client.tui.showToast({ body: { title: "turnfold", message, variant } }).catch(() => {});
    if (variant === "warning") log("warn", message);
  });

  return {
    "chat.message": async () => sidecar.start(),

    async "chat.headers"({ sessionID, agent, model }, { headers }) {
      const isSide = SIDE_AGENTS.includes(agent);
      const { input, output, cache } = model.cost;
      if (!isSide) lastSession = sessionID;
      interceptor.label(headers, {
        sessionId: sessionID,
        kind: isSide ? "side" : "turn",
        provider: model.providerID,
        contextWindow: model.limit.context,
        prices: input ? { input, output, cacheRead: cache.read, cacheWrite: cache.write } : null,
      });
    },

    tool: {
      [recallTool.name]: {
        description: recallTool.description,
        // OpenCode takes JSON Schema in place of zod here, and then requires every argument.
        args: recallTool.parameters.properties as unknown as ToolDefinition["args"],
        execute: (params, { sessionID, abort }) =>
          recallTool.run(sidecar, { ...params, sessionId: sessionID }, abort),
      },
    },

    async dispose() {
      interceptor.remove();
      if (lastSession) await sidecar.settle(lastSession, PARTING_MS);
      await sidecar.close();
    },
  };
};
