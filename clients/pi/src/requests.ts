/** Follows each of pi's model requests through its hooks. */

import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { Exchange, REFUSED } from "turnfold-client";
import type { Link } from "./link.ts";
import { targetFor } from "./models.ts";

interface Step {
  exchange: Exchange;
  status: number;
  timings?: Record<string, unknown>;
}

export function followRequests(pi: ExtensionAPI, link: Link): void {
  let step: Step | undefined;
  let repaired: Exchange | undefined;
  let lastEntryId = "";
  let isWarmingCache = false;
  // Resolving a key may run a command, so it happens once for each prompt.
  let target: Awaited<ReturnType<typeof targetFor>> | undefined;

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
    const kind = isWarmingCache ? "side" : "turn";
    if (target?.model !== model.id || target.provider !== model.provider) {
      target = await targetFor(ctx, model);
    }
    const body = JSON.stringify(payload);
    const exchange =
      repaired?.original.body === body
        ? repaired
        : new Exchange(link.sidecar, { ...target, sessionId: link.sessionId, kind, body });
    if (exchange !== repaired) await exchange.transform(ctx.signal);
    if (kind === "turn") [step, repaired] = [{ exchange, status: 0 }, undefined];
    return rewritten(payload as Payload, exchange);
  });

  pi.on("after_provider_response", ({ status }) => {
    if (step) step.status = status;
  });
  pi.on("provider_stream_event", ({ data }) => {
    const timings = (data as Partial<Step> | null)?.timings;
    if (step && timings) step.timings = timings;
  });

  pi.on("message_end", async ({ message }, ctx) => {
    if (message.role !== "assistant" || !step) return undefined;
    const { exchange, status, timings } = step;
    step = undefined;
    if (message.stopReason === "error" && status === REFUSED) {
      // No hook sees an error's body, but pi quotes it in the failed message.
      if (await exchange.repair(message.errorMessage ?? "", ctx.signal)) repaired = exchange;
      return undefined;
    }
    const hasFailed = message.stopReason === "error" || message.stopReason === "aborted";
    await exchange.report({ status: hasFailed ? (status > REFUSED ? status : 0) : 200, timings });
    if (hasFailed || !exchange.result) return undefined;
    const { requestId } = exchange.result;
    const ended = { sessionId: link.sessionId, requestId, message: { ...message } };
    const stored = await link.sidecar.request("onMessageEnd", ended, ctx.signal).catch(() => {});
    return stored?.changed ? { message: stored.message as unknown as AssistantMessage } : undefined;
  });

  pi.on("turn_end", ({ messageEntryId }) => {
    lastEntryId = messageEntryId;
  });

  // pi does not retry a 400, so the failed message is set aside and the run continued.
  pi.on("agent_before_settle", ({ entries, outcome }) => {
    if (!repaired || outcome !== "error") return undefined;
    link.notify("The refused request has been repaired, and is being sent again.");
    const omission = { type: "context_edit", targetId: lastEntryId, replacement: null } as const;
    return { entries: [...entries, omission], continue: true };
  });

  pi.on("agent_settled", () => {
    repaired = undefined;
    link.offerModels();
    link.sidecar.request("onTurnEnd", { sessionId: link.sessionId }).catch(() => {});
  });
}

type Payload = Record<string, unknown>;

/** A payload holds an SDK's parameters, and pi has fixed the headers before it shows them. */
function rewritten(payload: Payload, { result }: Exchange): Payload | undefined {
  if (!result?.changed) return undefined;
  const betas = result.headers["anthropic-beta"]?.split(",");
  // Google's `config` carries the abort signal, which JSON cannot.
  const { config } = payload;
  return { ...result.body, ...(betas && { betas }), ...(config ? { config } : {}) };
}
