/** The plugin as OpenCode 1 calls it. Its hooks see no body, so requests are met at `fetch`. */

import type { Plugin, ToolDefinition } from "@opencode-ai/plugin";
import { recallTool } from "turnfold-client";
import { Interceptor } from "./interceptor.ts";
import { PARTING_MS, sidecarFor, toastOf, traitsOf } from "./shared.ts";

const SIDE_AGENTS = ["title", "summary", "compaction"];

export const server: Plugin = async ({ client, directory }) => {
  const sidecar = sidecarFor(directory);
  const interceptor = new Interceptor(sidecar);
  const sessions = new Set<string>();

  const log = (level: "debug" | "warn", message: string) =>
    client.app.log({ body: { service: "turnfold", level, message } }).catch(() => {});
  sidecar.on("log", (text) => log("debug", text));
  sidecar.on("message", (message) => {
    const body = toastOf(message);
    client.tui.showToast({ body }).catch(() => {});
    if (body.variant === "warning") log("warn", body.message);
  });

  return {
    "chat.message": async () => sidecar.start(),

    async "chat.headers"({ sessionID, agent, model }, { headers }) {
      const isSide = SIDE_AGENTS.includes(agent);
      sessions.add(sessionID);
      interceptor.label(headers, {
        sessionId: sessionID,
        kind: isSide ? "side" : "turn",
        provider: model.providerID,
        ...traitsOf(model.limit, model.cost),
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
      await sidecar.leave(sessions, PARTING_MS);
    },
  };
};
