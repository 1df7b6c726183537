import { randomUUID } from "node:crypto";
import { Exchange, REFUSALS } from "./exchange.ts";
import { textOf } from "./json.ts";
import type { TransformRequestParams } from "./protocol.ts";
import type { Sidecar } from "./sidecar.ts";

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** What the URL does not tell. Without a `sessionId`, each wrapper is a session of its own. */
export type FetchOptions = Partial<Omit<TransformRequestParams, "body" | "headers">> & {
  /** Does the sending. Defaults to the global one. */
  fetch?: Fetch;
};

/** Without its query and login, which may hold a key. Undefined unless the request is a POST. */
export function postedUrl(...[input, init]: Parameters<Fetch>): string | undefined {
  const { url, method } = input instanceof Request ? input : { url: input, method: "GET" };
  const parsed = (init?.method ?? method).toUpperCase() === "POST" && URL.parse(String(url));
  return parsed ? parsed.origin + parsed.pathname : undefined;
}

/** A `fetch` that sends model requests as the sidecar rewrites them, and anything else as it is. */
export function createFetch(sidecar: Sidecar, options: FetchOptions = {}): Fetch {
  const { fetch: send = globalThis.fetch, sessionId = randomUUID(), ...about } = options;
  return async (input, init) => {
    const url = postedUrl(input, init);
    const abort = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    if (!url || !(await sidecar.isModelUrl(url, abort))) return send(input, init);

    const request = new Request(input, init);
    const bytes = await request.arrayBuffer();
    const { method, signal, redirect } = request;
    request.headers.delete("content-length");
    const post = (body: string | ArrayBuffer, added: Record<string, string> = {}) => {
      const headers = new Headers(request.headers);
      for (const [name, value] of Object.entries(added)) headers.set(name, value);
      return send(request.url, { ...init, method, signal, redirect, headers, body });
    };
    const body = textIn(bytes);
    if (body === undefined || request.headers.has("content-encoding")) return post(bytes);

    const headers = Object.fromEntries(request.headers);
    const exchange = new Exchange(sidecar, { url, ...about, sessionId, headers, body });
    await exchange.transform(signal);
    for (;;) {
      const { result } = exchange;
      let response: Response;
      try {
        response = await post(result?.changed ? textOf(result.body) : body, result?.headers);
        if (!REFUSALS.includes(response.status)) return relayed(response, exchange);
        const error = await response.clone().text();
        if (!(await exchange.repair(error, signal, response.status))) return response;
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
    void exchange.report(status < 400 ? { status, reply: text } : { status, error: text });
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
