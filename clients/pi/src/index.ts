/** The pi extension. pi loads it afresh for each session. */

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { recallTool } from "turnfold-client";
import { registerCommands } from "./commands.ts";
import { compact } from "./compaction.ts";
import { Link } from "./link.ts";
import { followRequests } from "./requests.ts";

export default function turnfold(pi: ExtensionAPI): void {
  const link = new Link(pi);
  pi.on("session_start", (_event, ctx) => link.open(ctx));
  pi.on("session_shutdown", () => link.close());
  pi.on("session_before_compact", (event, ctx) => compact(link, event, ctx));
  followRequests(pi, link);
  registerCommands(pi, link);
  pi.registerTool({
    name: recallTool.name,
    label: "Recall",
    description: recallTool.description,
    parameters: recallTool.parameters,
    annotations: { readOnlyHint: true },
    async execute(_callId, params, signal) {
      const { sidecar, sessionId } = link;
      const text = await recallTool.run(sidecar, { ...params, sessionId }, signal);
      return { content: [{ type: "text", text }], details: undefined };
    },
  });
}
