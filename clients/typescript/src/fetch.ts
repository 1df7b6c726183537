import { randomUUID } from "node:crypto";
import { Exchange, REFUSED } from "./exchange.ts";
import { textOf } from "./json.ts";
import type { TransformRequestParams } from "./protocol.ts";
import type { Sidecar } from "./sidecar.ts";

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** What the URL does not tell. Without a `sessionId`, each wrapper is a session of its own. */
export type FetchOptions = Partial<Omit<TransformRequestParams, "body" | "headers">> & {
  /** Does the sending. Defaults to the global one. */
  fetch?: Fetch;
};

// The first match wins. What precedes it is the base URL.
const ENDINGS = {
  "openai-completions": /\/chat\/completions$/,
  "openai-codex-responses": /(?<=\/codex)\/responses$/,
  "openai-responses": /\/responses$/,
  "anthropic-messages": /\/v1\/messages$/,
  "google-generative-ai": /\/models\/(?<model>[^/]+):(?:generateContent|streamGenerateContent)$/,
};

/** Undefined unless the URL is a model's. */
export function targetOf(input: string | URL | Request) {
  const url = URL.parse(input instanceof Request ? input.url : String(input));
  for (const [api, ending] of Object.entries(ENDINGS)) {
    const found = url && ending.exec(url.pathname);
    if (found) {
      return { api, baseUrl: url.origin + url.pathname.slice(0, found.index), ...found.groups };
    }
  }
  return undefined;
}

/** A `fetch` that sends model requests as the sidecar rewrites them, and anything else as it is. */
export function createFetch(sidecar: Sidecar, options: FetchOptions = {}): Fetch {
  const { fetch: send = globalThis.fetch, sessionId = randomUUID(), ...about } = options;
  return async (input, init) => {
    const target = targetOf(input);
    const method = init?.method ?? (input instanceof Request ? input.method : "GET");
    if (!target || method.toUpperCase() !== "POST") return send(input, init);

    const request = new Request(input, init);
    const bytes = await request.arrayBuffer();
    const { signal, redirect } = request;
    request.headers.delete("content-length");
    const post = (body: string | ArrayBuffer, added: Record<string, string> = {}) => {
      const headers = new Headers(request.headers);
      for (const [name, value] of Object.entries(added)) headers.set(name, value);
      return send(request.url, { ...init, method, signal, redirect, headers, body });
    };
    const body = textIn(bytes);
    if (body === undefined || request.headers.has("content-encoding")) return post(bytes);

    const headers = Object.fromEntries(request.headers);
    const exchange = new Exchange(sidecar, { ...target, ...about, sessionId, headers, body });
    await exchange.transform(signal);
    for (;;) {
      const { result } = exchange;
      let response: Response;
      try {
        response = await post(result?.changed ? textOf(result.body) : body, result?.headers);
        if (response.status !== REFUSED) return relayed(response, exchange);
        if (!(await exchange.repair(await response.clone().text(), signal))) return response;
      } catch (error) {
        void exchange.report({ status: 0 });
        throw error;
      }
    }
  };
}

function textIn(bytes: ArrayBuffer): string | undefined {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

/** Passes a reply on as it arrives, and reports it once: at its end, or when it is given up. */
function relayed(response: Response, exchange: Exchange): Response {
  const { status, statusText, headers, url, redirected } = response;
  if (!exchange.result) return response;
  const chunks: Uint8Array[] = [];
  let isReported = false;
  const report = () => {
    if (isReported) return;
    isReported = true;
    const text = Buffer.concat(chunks).toString();
    void exchange.report(status < REFUSED ? { status, reply: text } : { status, error: text });
  };
  const reader = response.body?.getReader();
  if (!reader) {
    report();
    return response;
  }
  reader.closed.catch(report); // an abort ends the stream even while nobody reads it
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await reader.read();
      if (done) {
        report();
        return controller.close();
      }
      chunks.push(value);
      controller.enqueue(value);
    },
    cancel(reason) {
      report();
      return reader.cancel(reason);
    },
  });
  return Object.defineProperties(new Response(body, { status, statusText, headers }), {
    url: { value: url },
    redirected: { value: redirected },
  });
}
