import type { RecallParams } from "./protocol.ts";
import type { Sidecar } from "./sidecar.ts";

/** A tool through which a model reads what was folded. Give its name as the `recall` option. */
export const recallTool = {
  name: "recall",
  description:
    "Read the exact text that turnfold left out of this conversation. Give the id that stands " +
    "in its place, or words to search all such text for.",
  parameters: {
    type: "object",
    properties: {
      id: { type: "string", description: "The id that turnfold gave the text" },
      query: { type: "string", description: "Words to search for, if there is no id" },
      offset: { type: "integer", description: "Where to continue; 0 at first" },
    },
  },

  async run(sidecar: Sidecar, params: RecallParams, signal?: AbortSignal): Promise<string> {
    const { text, nextOffset } = await sidecar.request("recall", params, signal);
    return nextOffset ? `${text}\n\n[More follows: call again with offset ${nextOffset}.]` : text;
  },
} as const;
