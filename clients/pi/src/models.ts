/** pi's models and login, in the sidecar's terms. */

import { randomUUID } from "node:crypto";
import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { CompleteParams, CompleteResult, ModelInfo } from "turnfold-client";

const nameOf = (model: Model<Api>) => `${model.provider}/${model.id}`;

export function hostModels(ctx: ExtensionContext): ModelInfo[] {
  return ctx.modelRegistry.getAvailable().map((model) => ({
    id: nameOf(model),
    contextWindow: model.contextWindow,
    baseUrl: model.baseUrl,
  }));
}

/** Where a model's requests go. The key is for the zip and slot calls to that same server. */
export async function targetFor(ctx: ExtensionContext, model: Model<Api>) {
  const login = await ctx.modelRegistry.getApiKeyAndHeaders(model);
  const { apiKey, headers: own = {}, baseUrl = model.baseUrl } = login.ok ? login : {};
  const headers: Record<string, string> = {};
  if (apiKey && model.api.startsWith("openai-")) headers.authorization = `Bearer ${apiKey}`;
  for (const [name, value] of Object.entries(own)) {
    if (value !== null) headers[name.toLowerCase()] = value;
  }
  const { input, output, cacheRead, cacheWrite } = model.cost;
  return {
    api: model.api,
    model: model.id,
    provider: model.provider,
    baseUrl,
    headers,
    contextWindow: model.contextWindow,
    prices: input > 0 ? { input, output, cacheRead, cacheWrite } : null,
  };
}

export async function complete(
  ctx: ExtensionContext,
  call: CompleteParams,
  signal: AbortSignal,
): Promise<CompleteResult> {
  const model = ctx.modelRegistry.getAvailable().find((model) => nameOf(model) === call.model);
  if (!model) throw new Error(`pi has no login for ${call.model}`);
  const prompt = { role: "user", content: call.prompt, timestamp: Date.now() } as const;
  const { content, stopReason, errorMessage, usage } = await ctx.modelRegistry
    .streamSimple(
      model,
      { systemPrompt: call.system, messages: [prompt] },
      {
        signal,
        maxTokens: call.maxTokens,
        reasoning: call.thinkingLevel === "off" ? undefined : call.thinkingLevel,
        sessionId: randomUUID(),
        cacheRetention: "none",
        samplingParams: call.extraBody ?? undefined,
      },
    )
    .result();
  if (stopReason === "error") throw new Error(errorMessage);
  return {
    text: content.map((block) => (block.type === "text" ? block.text : "")).join(""),
    stopReason,
    usage: {
      inputTokens: usage.input,
      outputTokens: usage.output,
      cacheReadTokens: usage.cacheRead,
      cacheWriteTokens: usage.cacheWrite,
      cost: usage.cost.total,
    },
  };
}
