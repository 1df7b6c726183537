/** The plugin as OpenCode 2 calls it, once for each project that its server has open. */

import type { Plugin } from "@opencode/plugin";
import { type RecallParams, recallTool } from "turnfold-client";
import { followRequests } from "./requests.ts";
import { PARTING_MS, sidecarFor, toastOf } from "./shared.ts";
import { CHANNEL } from "./toasts.ts";
import { preferPlainHttp } from "./transport.ts";

// OpenCode 2 has its own `warming`, and a plugin cannot see whether that is on.
const SETTINGS = { cache: { keepWarm: false } };

export const setup: Plugin.Plugin["setup"] = async (ctx) => {
  const sidecar = sidecarFor(ctx.location.directory, SETTINGS);
  const closing = new AbortController();
  const sessions = new Set<string>();

  const { events } = await ctx.rpc.register(CHANNEL, { ping: async () => "pong" });
  sidecar.on("message", (message) => events.emit("toast", toastOf(message)).catch(() => {}));
  await preferPlainHttp(ctx, (message) => sidecar.warn(message));

  await ctx.session.hook("prompt", ({ sessionID }) => {
    sessions.add(sessionID);
    sidecar.start();
  });
  await followRequests(ctx, sidecar, closing.signal);

  await ctx.tool.transform((tools) =>
    tools.add({
      name: recallTool.name,
      description: recallTool.description,
      input: recallTool.parameters,
      options: { codemode: false }, // or only a script could call it
      async execute(params, { sessionID, signal }) {
        const asked = { ...(params as RecallParams), sessionId: sessionID };
        return { content: await recallTool.run(sidecar, asked, signal) };
      },
    }),
  );

  return async () => {
    closing.abort();
    await sidecar.leave(sessions, PARTING_MS);
  };
};
