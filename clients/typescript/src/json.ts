/** Carries a request body through the sidecar as text, so that its bytes and big integers last. */

import type { Message } from "vscode-jsonrpc/node";

export type Body = Record<string, unknown>;

const FRAME_LIMIT = 128 << 20;
const ENVELOPE_BYTES = 256;
// Quotes inside a string are escaped, so the first match is the result's own member.
const BODY_KEY = /"body"\s*:\s*(?=\{)/;

const receivedFrames = new WeakMap<object, string>();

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
    const body = (message.result?.retry ?? message.result)?.body;
    if (body instanceof Object) receivedFrames.set(body, text);
    return message;
  },
};

/** A result's body as the sidecar wrote it. */
export function textOf(body: Body): string {
  const frame = receivedFrames.get(body);
  const key = frame && BODY_KEY.exec(frame);
  return key ? objectAt(frame, key.index + key[0].length) : JSON.stringify(body);
}

/** The text of the object that opens at `start` in valid JSON. */
function objectAt(json: string, start: number): string {
  let depth = 0;
  let at = start;
  do {
    if (json[at] === '"') at = closingQuote(json, at);
    else if (json[at] === "{") depth++;
    else if (json[at] === "}") depth--;
    at++;
  } while (depth > 0);
  return json.slice(start, at);
}

function closingQuote(json: string, opening: number): number {
  for (let at = json.indexOf('"', opening + 1); ; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json[at - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return at;
  }
}
