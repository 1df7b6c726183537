/** Carries a request body through the sidecar as text, so that its bytes and big integers last. */

import type { Message } from "vscode-jsonrpc/node";

export type Body = Record<string, unknown>;

const FRAME_LIMIT = 128 << 20;
const ENVELOPE_BYTES = 256;
const BODY_START = /^\{[^{]*"result":\{(?:"retry":\{)?"requestId":"[^"]*","body":/;
const BODY_END = ',"headers":{';

const receivedTexts = new WeakMap<object, string>();

/** A call's params as JSON text. A `body` that is a string is taken to be JSON already. */
export class EncodedParams {
  readonly text: string;
  readonly hasBody: boolean;

  constructor(params: object) {
    this.hasBody = "body" in params;
    if ("body" in params && typeof params.body === "string") {
      JSON.parse(params.body); // anything else could break out of its place in the frame
      const rest = JSON.stringify({ ...params, body: undefined });
      this.text = `${rest.slice(0, -1)}${rest === "{}" ? "" : ","}"body":${params.body}}`;
    } else {
      this.text = JSON.stringify(params);
    }
    if (Buffer.byteLength(this.text) > FRAME_LIMIT - ENVELOPE_BYTES) {
      throw new RangeError(`the request is past the limit of ${FRAME_LIMIT >> 20} MB`);
    }
  }
}

export const encoder = {
  name: "application/json",
  async encode(message: Message): Promise<Uint8Array> {
    const { params, ...envelope } = message as Message & { params?: unknown };
    return Buffer.from(
      params instanceof EncodedParams
        ? `${JSON.stringify(envelope).slice(0, -1)},"params":${params.text}}`
        : JSON.stringify(message),
    );
  },
};

export const decoder = {
  name: "application/json",
  async decode(frame: Uint8Array): Promise<Message> {
    const text = new TextDecoder().decode(frame);
    const message = JSON.parse(text);
    const start = BODY_START.exec(text)?.[0].length;
    const end = start ? text.lastIndexOf(BODY_END) : -1;
    if (start && end > start) {
      receivedTexts.set((message.result.retry ?? message.result).body, text.slice(start, end));
    }
    return message;
  },
};

/** A result's body as the sidecar wrote it. */
export function textOf(body: Body): string {
  return receivedTexts.get(body) ?? JSON.stringify(body);
}
