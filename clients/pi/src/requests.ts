/** Follows each of pi's model requests through its hooks. */

import { type AssistantMessage, isContextOverflow } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Exchange } from "turnfold-client";
import type { Link } from "./link.ts";
import { targetFor } from "./models.ts";

interface Step {
  exchange: Exchange;
  status: number;
  /** The provider's own stream events, as JSON, since pi goes on to change some of them. */
  events: string[] | undefined;
}

const LAST_EVENTS = ["message_stop", "response.completed", "response.incomplete"];
const REPAIRED = "The provider refused this request. turnfold has repaired it and sends it again.";

export function followRequests(pi: ExtensionAPI, link: Link): void {
  let step: Step | undefined;
  /** pi's own request to keep the cache warm. It passes the provider hooks, and no other. */
  let warming: Step | undefined;
  let repaired: Exchange | undefined;
  let lastEntryId = "";
  let isWarmingCache = false;
  // Resolving a key may run a command, so it happens once for each prompt.
  let target: Awaited<ReturnType<typeof targetFor>> | undefined;

  const endWarming = () => {
    void warming?.exchange.report(outcomeOf(warming));
    warming = undefined;
  };

  pi.on("agent_start", () => {
    target = undefined;
  });
  pi.on("turn_start", () => {
    isWarmingCache = false;
  });
  pi.on("cache_warming_decision", () => {
    isWarmingCache = true;
  });

  pi.on("before_provider_request", async ({ payload }, ctx) => {
    const { model } = ctx;
    if (!model) return undefined;
    endWarming();
    const kind = isWarmingCache ? "warm" : "turn";
    if (target?.model !== model.id || target.provider !== model.provider) {
      target = await targetFor(ctx, model);
    }
    const body = JSON.stringify(payload);
    const { betas } = payload as Payload;
    const headers = { ...target.headers, ...(betas && { "anthropic-beta": betas.join(",") }) };
    const exchange =
      repaired?.original.body === body
        ? repaired
        : new Exchange(link.sidecar, { ...target, headers, sessionId: link.sessionId, kind, body });
    if (exchange !== repaired) await exchange.transform(ctx.signal);
    const begun = { exchange, status: 0, events: [] };
    if (kind === "turn") [step, repaired] = [begun, undefined];
    else if (!step) warming = begun;
    else step.events = undefined; // the two replies' events will be mixed
    return rewritten(payload as Payload, exchange);
  });

  pi.on("after_provider_response", ({ status }) => {
    const awaited = step ?? warming;
    if (awaited) awaited.status = status;
  });
  pi.on("provider_stream_event", ({ data }) => {
    (step ?? warming)?.events?.push(JSON.stringify(data));
    if (LAST_EVENTS.includes((data as { type: string }).type)) endWarming();
  });

  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant" || !step) return undefined;
    const { exchange, status, events } = step;
    step = undefined;
    if (message.stopReason === "error" || message.stopReason === "aborted") {
      const refusal = refusalStatus(message, status);
      // No hook sees an error's body, but pi quotes it in the failed message.
      const error = message.errorMessage ?? "";
      if (!refusal) {
        await exchange.report({ ...outcomeOf({ status: 0, events }), error });
        return undefined;
      }
      if (!(await exchange.repair(error, ctx.signal, refusal))) {
        const errorMessage = exchange.errorInPlaceOf(refusal);
        return errorMessage ? { message: { ...message, errorMessage } } : undefined;
      }
      repaired = exchange;
      // At the words "prompt is too long", pi would compact before the smaller request is tried.
      return { message: { ...message, errorMessage: REPAIRED } };
    }
    if (!exchange.result) return undefined;
    const { requestId } = exchange.result;
    const ended = { sessionId: link.sessionId, requestId, message: { ...message } };
    const stored = await link.sidecar.request("onMessageEnd", ended, ctx.signal).catch(() => {});
    // The reply comes second, so that the message as pi stores it is the one that is recorded.
    await exchange.report(outcomeOf({ status: 200, events }));
    return stored?.changed ? { message: stored.message as unknown as AssistantMessage } : undefined;
  });

  pi.on("turn_end", ({ messageEntryId }) => {
    lastEntryId = messageEntryId;
  });

  // pi does not retry a refusal, so the failed message is set aside and the run continued.
  pi.on("agent_before_settle", ({ entries, outcome }) => {
    if (!repaired || outcome !== "error") return undefined;
    const omission = { type: "context_edit", targetId: lastEntryId, replacement: null } as const;
    return { entries: [...entries, omission], continue: true };
  });

  pi.on("agent_settled", () => {
    repaired = undefined;
    link.offerModels();
    link.sidecar.request("onTurnEnd", { sessionId: link.sessionId }).catch(() => {});
  });
}

function outcomeOf({ status, events }: Omit<Step, "exchange">) {
  return { status, reply: events?.length ? `[${events.join(",")}]` : undefined };
}

/** OpenAI may report an overflow inside a stream that began with status 200. */
function refusalStatus(message: AssistantMessage, status: number): number | undefined {
  if (message.stopReason !== "error") return undefined;
  if (status >= 400) return status;
  return isContextOverflow(message) ? 400 : undefined;
}

type Payload = Record<string, unknown> & { betas?: string[] };

/** A payload holds an SDK's parameters. Of the headers, only Anthropic's `betas` are among them. */
function rewritten(payload: Payload, { result }: Exchange): Payload | undefined {
  const betas = result?.headers["anthropic-beta"]?.split(",").map((beta) => beta.trim());
  if (!result?.changed) return betas && { ...payload, betas };
  // Google's `config` carries the abort signal, which JSON cannot.
  const { config } = payload;
  return { ...result.body, ...(betas && { betas }), ...(config ? { config } : {}) };
}
