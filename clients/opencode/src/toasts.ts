/** In OpenCode 2 only a part that runs in the terminal can show anything. This is that part. */

import type { Plugin } from "@opencode/plugin/tui";

/** What the plugin offers OpenCode's clients. `turnfold doctor` calls `ping`. */
export const CHANNEL = {
  id: "turnfold",
  methods: { ping: { input: {}, output: { type: "string" } } },
  events: { toast: { schema: { type: "object" } } },
} as const;

export default {
  id: "turnfold-toasts",
  setup: (ctx) =>
    ctx.client.rpc(CHANNEL).events.on("toast", ({ data, location }) => {
      const here = ctx.location ?? ctx.data.location.default();
      if (location.directory === here.directory) ctx.ui.toast.show(data as { message: string });
    }),
} satisfies Plugin.Definition;
