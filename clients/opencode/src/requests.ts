/** Follows each of OpenCode 2's model requests through its hooks. */

import type { Plugin } from "@opencode/plugin";
import type { SessionHttpRequest } from "@opencode/plugin/promise/session";
import { HttpCall, postedUrl, type Sidecar } from "turnfold-client";
import { PARENT_HEADER, traitsOf } from "./shared.ts";

type Models = Awaited<ReturnType<Plugin.Context["model"]["list"]>>["data"];

const ENDINGS = ["session.execution.failed", "session.execution.interrupted"] as const;

export async function followRequests(ctx: Plugin.Context, sidecar: Sidecar, closing: AbortSignal) {
  // A session takes one step at a time, but may make several side requests at once.
  const steps = new Map<string, HttpCall>();
  const asides = new WeakMap<Request, HttpCall>();

  /** No hook runs when a connection fails. That shows as a retry, or as the end of the turn. */
  const dropStep = (sessionId: string) => {
    steps.get(sessionId)?.drop();
    steps.delete(sessionId);
  };
  const watchEndings = async () => {
    for await (const { data } of ctx.event.subscribe({ types: ENDINGS, signal: closing })) {
      dropStep(data.sessionID);
    }
  };
  watchEndings().catch(() => {});

  // The list may hold hundreds of models, so it is fetched once for each prompt.
  let models: Models | undefined;
  await ctx.session.hook("prompt", () => {
    models = undefined;
  });

  await ctx.session.hook("http.request", async (event) => {
    const { request, sessionID, kind } = event;
    const url = postedUrl(request);
    if (!url || !(await sidecar.isModelUrl(url))) return;
    if (kind === "primary") dropStep(sessionID);
    models ??= (await ctx.model.list().catch(() => undefined))?.data;
    const call = await HttpCall.begin(sidecar, request, {
      sessionId: sessionID,
      parentSessionId: request.headers.get(PARENT_HEADER),
      kind: kind === "primary" ? "turn" : "side",
      ...describe(event.model, models),
    });
    event.request = new Request(request.url, { method: "POST", ...call.content() });
    if (kind === "primary") steps.set(sessionID, call);
    else asides.set(event.request, call);
  });

  await ctx.session.hook("http.response", async (event) => {
    const { request, response, sessionID, kind } = event;
    const call = kind === "primary" ? steps.get(sessionID) : asides.get(request);
    if (!call) return;
    // Plugins that ran after this one may have added a login to the request.
    const resend = () => fetch(request.url, { method: "POST", ...call.content(request.headers) });
    try {
      event.response = await call.finish(response, resend);
    } catch {
      call.drop(); // OpenCode gets the refusal
    }
    if (kind === "primary") steps.delete(sessionID);
  });
}

function describe({ providerID, id }: SessionHttpRequest["model"], models: Models = []) {
  const model = models.find((one) => one.providerID === providerID && one.id === id);
  const usualCost = model?.cost.find(({ tier }) => !tier);
  return { provider: providerID, ...traitsOf(model?.limit, usualCost) };
}
