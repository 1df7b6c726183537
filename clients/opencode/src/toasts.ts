/** In OpenCode 2 only a part that runs in the terminal can show anything. This is that part. */

import type { Plugin } from "@opencode/plugin/tui";

export const TOASTS = {
  id: "turnfold",
  methods: {},
  events: { toast: { schema: { type: "object" } } },
} as const;

export default {
  id: "turnfold-toasts",
  setup: ({ client, ui }) =>
    client.rpc(TOASTS).events.on("toast", ({ data }) => {
      ui.toast.show(data as { message: string });
    }),
} satisfies Plugin.Definition;
