/** Usage: node chat.ts BASE_URL MODEL < prompts.txt, with one prompt on each line. */

import { createInterface } from "node:readline";
import OpenAI from "openai";
import { createFetch, Sidecar } from "turnfold-client";

const [baseURL, model] = process.argv.slice(2);
if (!baseURL || !model) throw new Error("usage: node chat.ts BASE_URL MODEL");

const sidecar = new Sidecar({ options: { settings: { compress: { model: "builtin" } } } });
sidecar.on("message", ({ message }) => console.error(message));
const sessionId = crypto.randomUUID();
const client = new OpenAI({
  baseURL,
  apiKey: process.env.OPENAI_API_KEY ?? "none",
  fetch: createFetch(sidecar, { sessionId }),
});

// The history stays whole. Only what is sent gets shorter.
const messages: OpenAI.ChatCompletionMessageParam[] = [];
for await (const prompt of createInterface(process.stdin)) {
  messages.push({ role: "user", content: prompt });
  const stream = client.chat.completions.stream({ model, messages });
  stream.on("content", (text) => process.stdout.write(text));
  messages.push({ role: "assistant", content: await stream.finalContent() });
  console.log(`\n[${(await sidecar.request("status", { sessionId })).text}]`);
}
await sidecar.close();
