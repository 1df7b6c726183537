import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Link } from "./link.ts";

const ZIP_ACTIONS = ["status", "enable", "disable", "toggle"] as const;
const SCOPES = ["global", "project"] as const;
const ZIP_USAGE = `/reasoning-zip ${ZIP_ACTIONS.join("|")} [${SCOPES.join("|")}]`;

type Command = (link: Link, words: string, ctx: ExtensionContext) => Promise<void>;

export function registerCommands(pi: ExtensionAPI, link: Link): void {
  const register = (name: string, description: string, run: Command) =>
    pi.registerCommand(name, {
      description,
      handler: (words, ctx) =>
        run(link, words.trim(), ctx).catch((error) => link.notify(error.message, "error")),
    });
  register("compression-model", "Choose who folds old turns, or switch that off", chooseModel);
  register("reasoning-zip", `Show or switch reasoning zip: ${ZIP_ACTIONS.join(", ")}`, switchZip);
}

async function chooseModel(link: Link, named: string, ctx: ExtensionContext): Promise<void> {
  link.offerModels();
  const choice = named || (await pickModel(link, ctx));
  if (!choice) return;
  const { model, scope } = await link.sidecar.request("setCompressionModel", { model: choice });
  link.notify(`Compression ${model ? `uses ${model}` : "is off"} (${scope} settings).`);
  await link.status();
}

async function pickModel(link: Link, ctx: ExtensionContext): Promise<string | undefined> {
  const { text, compress } = await link.status();
  const state = `Model: ${compress.model ?? "off"}. ${text}`;
  link.notify(compress.reason ? `${state} (${compress.reason})` : state);
  const { models } = await link.sidecar.request("listModels", {});
  return ctx.ui.select("Compression model", ["off", ...models.map(({ id }) => id)]);
}

async function switchZip(link: Link, text: string): Promise<void> {
  const words = (text || "status").split(/\s+/);
  const action = ZIP_ACTIONS.find((known) => known === words[0]);
  const scope = SCOPES.find((known) => known === words[1]);
  if (!action || words.length > (scope ? 2 : 1)) throw new Error(`Usage: ${ZIP_USAGE}`);
  const set = await link.sidecar.request("setReasoningZip", { action, scope });
  const { traces, storedTokensSaved, reason } = (await link.status()).reasoningZip;
  const state = `Reasoning zip is ${set.enabled ? "on" : "off"} (${set.scope} settings)`;
  const saved = `Traces: ${traces}, tokens saved: ${storedTokensSaved}`;
  link.notify(`${state}. ${saved}${reason ? ` (${reason})` : ""}.`);
}
