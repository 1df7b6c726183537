import { randomBytes } from "node:crypto";
import { createFetch, type Fetch, type FetchOptions, type Sidecar } from "turnfold-client";
import { PARENT_HEADER } from "./shared.ts";

/**
 * Takes labelled requests through the sidecar, at the global `fetch` in which each provider's own
 * ends. Setting a provider's `fetch` option instead would replace the one that does its OAuth
 * login, and would miss every provider that is not in the user's config.
 */
export class Interceptor {
  // One process serves several projects, each with its own plugin instance.
  readonly #header = `x-turnfold-${randomBytes(4).toString("hex")}`;
  readonly #below = globalThis.fetch;
  readonly #wrapper: Fetch;

  constructor(sidecar: Sidecar) {
    const fetch = this.#below;
    this.#wrapper = (input, init) => {
      const headers = new Headers(init?.headers ?? (input instanceof Request ? input.headers : {}));
      const label = headers.get(this.#header);
      // AWS lists the headers that it signed, and its signature covers the body too.
      if (!label || headers.get("authorization")?.includes(this.#header)) return fetch(input, init);
      headers.delete(this.#header);
      const about: FetchOptions = JSON.parse(decodeURIComponent(label));
      const parentSessionId = headers.get(PARENT_HEADER);
      return createFetch(sidecar, { ...about, parentSessionId, fetch })(input, {
        ...init,
        headers,
      });
    };
    globalThis.fetch = Object.assign(this.#wrapper, fetch);
  }

  label(headers: Record<string, string>, about: FetchOptions): void {
    headers[this.#header] = encodeURIComponent(JSON.stringify(about));
  }

  remove(): void {
    if (globalThis.fetch === this.#wrapper) globalThis.fetch = this.#below;
  }
}
