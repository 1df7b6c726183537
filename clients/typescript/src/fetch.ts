import { randomUUID } from "node:crypto";
import { HttpCall, postedUrl } from "./http-call.ts";
import type { TransformRequestParams } from "./protocol.ts";
import type { Sidecar } from "./sidecar.ts";

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** What the URL does not tell. Without a `sessionId`, each wrapper is a session of its own. */
export type FetchOptions = Partial<Omit<TransformRequestParams, "body" | "headers">> & {
  /** Does the sending. Defaults to the global one. */
  fetch?: Fetch;
};

/** A `fetch` that sends model requests as the sidecar rewrites them, and anything else as it is. */
export function createFetch(sidecar: Sidecar, options: FetchOptions = {}): Fetch {
  const { fetch: send = globalThis.fetch, sessionId = randomUUID(), ...about } = options;
  return async (input, init) => {
    const url = postedUrl(input, init);
    const abort = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    if (!url || !(await sidecar.isModelUrl(url, abort))) return send(input, init);

    const request = new Request(input, init);
    const { method, signal, redirect } = request;
    const call = await HttpCall.begin(sidecar, request, { ...about, sessionId });
    const post = () => send(request.url, { ...init, method, signal, redirect, ...call.content() });
    try {
      return await call.finish(await post(), post);
    } catch (error) {
      call.drop();
      throw error;
    }
  };
}
