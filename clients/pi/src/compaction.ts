/** Hands pi's compaction to the sidecar. Wherever that gives no summary, pi does its own. */

import type { Api, Model } from "@earendil-works/pi-ai";
import {
  convertToLlm,
  type ExtensionContext,
  type SessionBeforeCompactEvent,
} from "@earendil-works/pi-coding-agent";
import { type Fetch, postedUrl } from "turnfold-client";
import type { Link } from "./link.ts";
import { targetFor } from "./models.ts";

type Projection = ReturnType<ExtensionContext["sessionManager"]["buildSessionProjection"]>;
type Payload = Record<string, unknown>;

const NATIVE_APIS = ["anthropic-messages", "openai-responses", "openai-codex-responses"];
const READABLE_APIS = [...NATIVE_APIS, "openai-completions", "google-generative-ai"];

export async function compact(link: Link, event: SessionBeforeCompactEvent, ctx: ExtensionContext) {
  const { model } = ctx;
  const { firstKeptEntryId, tokensBefore } = event.preparation;
  const { entries } = ctx.sessionManager.buildSessionProjection();
  const cut = entries.findIndex(({ sourceEntry }) => sourceEntry.id === firstKeptEntryId);
  if (!model || !READABLE_APIS.includes(model.api) || cut < 0) return undefined;
  try {
    // The last request will not do: there is none after a resume, and it lacks the newest step.
    const whole = await rehearse(link, ctx, model, entries);
    const givenUp = await rehearse(link, ctx, model, entries.slice(0, cut));
    const params = {
      ...(await targetFor(ctx, model)),
      ...whole,
      sessionId: link.sessionId,
      keep: messagesOf(whole.body).length - messagesOf(givenUp.body).length,
      instructions: event.customInstructions,
    };
    const { summary, strategy, checkpointId, reason } = await link.sidecar.request(
      "compact",
      params,
      event.signal,
    );
    if (reason && NATIVE_APIS.includes(model.api)) link.notify(`No native compaction (${reason}).`);
    if (!summary) return undefined;
    const details = { strategy, checkpointId };
    return { compaction: { summary, firstKeptEntryId, tokensBefore, details } };
  } catch (error) {
    if (event.signal.aborted) return { cancel: true };
    link.notify(`pi compacts by itself: ${(error as Error).message}.`, "warning");
    return undefined;
  }
}

/** The request that pi would send for these entries, with its login's headers. Nothing is sent. */
async function rehearse(
  link: Link,
  ctx: ExtensionContext,
  model: Model<Api>,
  entries: Projection["entries"],
) {
  const seen: { body?: Payload; headers?: Record<string, string> } = {};
  const stop = new AbortController();
  const halt = () => {
    stop.abort();
    throw stop.signal.reason;
  };
  const fetch: Fetch = async (input, init) => {
    const url = postedUrl(input, init);
    // Any other request is a login's token exchange.
    if (!url || !(await link.sidecar.isModelUrl(url))) return globalThis.fetch(input, init);
    seen.headers = Object.fromEntries(new Request(input, init).headers);
    return halt();
  };
  const isNative = NATIVE_APIS.includes(model.api);
  const messages = convertToLlm(entries.flatMap((entry) => entry.messages));
  const stream = ctx.modelRegistry.streamSimple(
    model,
    { messages },
    {
      signal: stop.signal,
      sessionId: ctx.sessionManager.getSessionId(),
      reasoning: ctx.thinkingLevel === "off" ? undefined : ctx.thinkingLevel,
      transport: "sse",
      disableContinuation: true,
      onResponse: halt, // for a provider that ignores `fetch`
      onPayload(payload) {
        seen.body = payload as Payload;
        if (!isNative) halt();
      },
      ...(isNative && { fetch }),
    },
  );
  const { errorMessage } = await stream.result();
  if (!seen.body) throw new Error(errorMessage ?? "pi did not show its request");
  return { ...seen, body: withoutNextEffort(seen.body) };
}

function messagesOf(body: Payload): Payload[] {
  return (body.messages ?? body.input ?? body.contents) as Payload[];
}

/** pi ends a request by setting the effort of the reply to come, which is no part of the history. */
function withoutNextEffort(body: Payload): Payload {
  const last = messagesOf(body).at(-1);
  if (last?.type !== "configuration_update" && !last?.output_config) return body;
  return { ...body, [body.input ? "input" : "messages"]: messagesOf(body).slice(0, -1) };
}
