/** A WebSocket carries only the newest messages, and a compressed body cannot be read. */

import type { Plugin } from "@opencode/plugin";

/** Has OpenCode 2 send plain HTTP. Where the user's own settings say otherwise, warns once. */
export async function preferPlainHttp(ctx: Plugin.Context, warn: (message: string) => void) {
  await ctx.provider.transform((providers) => {
    for (const { provider } of providers.list()) {
      if (!provider.settings?.transport && !provider.settings?.encoding) continue;
      providers.update(provider.id, (own) => {
        own.settings = { ...own.settings, transport: "http", encoding: "none" };
      });
    }
  });

  const given = new Set<string>();
  const blame = (setting: string, provider: string) => {
    const message = `Nothing is folded for ${provider}. Remove "${setting}" from its settings.`;
    if (!given.has(message)) warn(message);
    given.add(message);
  };
  await ctx.session.hook("experimental.ws.handshake", ({ model }) => {
    blame("transport", model.providerID);
  });
  await ctx.session.hook("http.request", ({ model, request }) => {
    if (request.headers.has("content-encoding")) blame("encoding", model.providerID);
  });
}
