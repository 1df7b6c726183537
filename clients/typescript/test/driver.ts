/** Exposes the library to the shared scenarios. clients/README.md has the contract. */

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createFetch, ResponseError, Sidecar } from "turnfold-client";

const { command, root, options, timeoutMs, sessionId } = JSON.parse(process.argv[2] ?? "");
const write = (line: object) => console.log(JSON.stringify(line));

const sidecar = new Sidecar({
  command: command[0],
  args: command.slice(1),
  root,
  options,
  timeoutMs,
  async complete({ model, prompt }) {
    if (model === "host/broken") throw new Error("no login");
    return { text: `echo: ${prompt}` };
  },
});
sidecar.on("statusChanged", (params) => write({ notification: "statusChanged", params }));
sidecar.on("entryAdded", (params) => write({ notification: "entryAdded", params }));
sidecar.on("message", (params) => write({ notification: "window/showMessage", params }));
sidecar.start();
const folding = createFetch(sidecar, { sessionId });

async function run(line: string): Promise<void> {
  const { id, op, method, params, url, headers, bodyFile, abandon } = JSON.parse(line);
  try {
    if (op === "call") return write({ id, result: await sidecar.request(method, params) });
    const body = bodyFile ? readFileSync(bodyFile) : undefined;
    const response = await folding(url, { method, headers, body });
    write({ id, status: response.status, headers: Object.fromEntries(response.headers) });
    for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      write({ id, chunk });
      if (abandon) break;
    }
    write({ id, end: true });
  } catch (error) {
    write({
      id,
      error: String(error),
      ...(error instanceof ResponseError && { code: error.code }),
    });
  }
}

for await (const line of createInterface(process.stdin)) void run(line);
await sidecar.close();
