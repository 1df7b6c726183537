import { Exchange } from "./exchange.ts";
import { textOf } from "./json.ts";
import type { Params, Sidecar } from "./sidecar.ts";

interface Content {
  headers: Headers;
  body: string | ArrayBuffer;
}

/** Without its query and login, which may hold a key. Undefined unless the request is a POST. */
export function postedUrl(input: string | URL | Request, init?: RequestInit): string | undefined {
  const { url, method } = input instanceof Request ? input : { url: input, method: "GET" };
  const parsed = (init?.method ?? method).toUpperCase() === "POST" && URL.parse(String(url));
  return parsed ? parsed.origin + parsed.pathname : undefined;
}

/** A model request over HTTP, for a host that shows the request and the response apart. */
export class HttpCall {
  readonly #request: Request;
  readonly #body: Content["body"];
  /** Undefined for a body that the sidecar cannot read. */
  readonly #exchange: Exchange | undefined;

  private constructor(request: Request, body: Content["body"], exchange?: Exchange) {
    this.#request = request;
    this.#body = body;
    this.#exchange = exchange;
  }

  /** Reads the request's body, and has the sidecar rewrite it. */
  static async begin(
    sidecar: Sidecar,
    request: Request,
    about: Omit<Params<"transformRequest">, "body" | "headers">,
  ): Promise<HttpCall> {
    const bytes = await request.arrayBuffer();
    const body = request.headers.has("content-encoding") ? undefined : textIn(bytes);
    if (body === undefined) return new HttpCall(request, bytes);
    const headers = Object.fromEntries(request.headers);
    // The query may hold a key. The sidecar needs it only to sign again for AWS.
    const url = headers.authorization?.startsWith("AWS4-") ? request.url : postedUrl(request);
    const exchange = new Exchange(sidecar, { url, ...about, headers, body });
    await exchange.transform(request.signal);
    return new HttpCall(request, body, exchange);
  }

  /** What to send. Give the request's headers if they have changed since `begin`. */
  content(own = this.#request.headers): Content {
    const result = this.#exchange?.result;
    const headers = new Headers(own);
    headers.delete("content-length");
    for (const [name, value] of Object.entries(result?.headers ?? {})) headers.set(name, value);
    return { headers, body: result?.changed ? textOf(result.body) : this.#body };
  }

  /** The response for the host. After a refusal, `resend` may be asked to send new content. */
  async finish(response: Response, resend: () => Promise<Response>): Promise<Response> {
    const exchange = this.#exchange;
    if (!exchange) return response;
    if (response.status < 400) return relayed(response, exchange);
    const error = await response.clone().text();
    if (!(await exchange.repair(error, this.#request.signal, response.status))) return response;
    const second = await this.finish(await resend(), resend);
    return exchange.errorInPlaceOf(second.status) === undefined ? second : response;
  }

  /** Reports that no response came. */
  drop(): void {
    void this.#exchange?.report({ status: 0 });
  }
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
  const report = (outcome = status) => {
    if (isReported) return;
    isReported = true;
    void exchange.report({ status: outcome, reply: Buffer.concat(chunks).toString() });
  };
  const reader = response.body?.getReader();
  if (!reader) {
    report();
    return response;
  }
  reader.closed.catch(() => report(0)); // it may break even while nobody reads it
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
