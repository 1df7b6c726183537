/** Commands that change turnfold's settings files, which every running sidecar rereads. */

import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import * as vscode from "vscode";
import { tokens } from "./format.ts";
import type { Project } from "./project.ts";
import { forLabel, forNotification } from "./text.ts";

const CONFIRMATION_MS = 5000;
const BUILT_IN_CHOICES: Record<string, string> = {
  off: "Send conversations as they are",
  builtin: "Shorten old tool results by code, with no model call",
};
const STRATEGIES = [
  { id: "adaptive", about: "Fold only when that is likely to pay (the default)" },
  { id: "turns", about: "Fold all but the last few turns, even at a loss" },
] as const;

export async function chooseModel(project: Project): Promise<void> {
  const current = project.status?.compress.model ?? "off";
  const listing = project.request("listModels", {}).then(({ models }) =>
    [{ id: "off", contextWindow: null }, ...models].map(({ id, contextWindow }) => {
      const about = contextWindow ? `${tokens(contextWindow)} context` : BUILT_IN_CHOICES[id];
      return item(id, about, current);
    }),
  );
  const chosen = await vscode.window.showQuickPick(listing, { title: "Compression model" });
  if (!chosen) return;
  const params = { model: chosen.id, sessionId: project.session()?.sessionId };
  confirm(`Compression model: ${chosen.id}`, await project.request("setCompressionModel", params));
}

export async function chooseStrategy(project: Project): Promise<void> {
  const current = project.status?.compress.strategy;
  const items = STRATEGIES.map(({ id, about }) => item(id, about, current));
  const chosen = await vscode.window.showQuickPick(items, { title: "Strategy" });
  if (!chosen) return;
  const params = { strategy: chosen.id, sessionId: project.session()?.sessionId };
  confirm(`Strategy: ${chosen.id}`, await project.request("setStrategy", params));
}

export async function toggleReasoningZip(project: Project): Promise<void> {
  const result = await project.request("setReasoningZip", { action: "toggle" });
  confirm(`Reasoning zip: ${result.enabled ? "on" : "off"}`, result);
}

export async function openSettings(project: Project): Promise<void> {
  const { settingsFiles } = await project.request("status", {});
  const items = Object.entries(settingsFiles).map(([scope, path]) => ({
    path,
    label: `${scope} settings`,
    description: forLabel(path),
  }));
  const chosen = await vscode.window.showQuickPick(items, { title: "Settings file" });
  if (!chosen) return;
  if (!existsSync(chosen.path)) {
    // Private, because a settings file may come to hold a key.
    await mkdir(dirname(chosen.path), { recursive: true, mode: 0o700 });
    await writeFile(chosen.path, "{}\n", { flag: "wx", mode: 0o600 });
  }
  await vscode.window.showTextDocument(vscode.Uri.file(chosen.path));
}

function item<Id extends string>(id: Id, about: string | undefined, current: string | undefined) {
  return {
    id,
    label: `$(${id === current ? "check" : "blank"}) ${forLabel(id)}`,
    description: about,
  };
}

function confirm(change: string, result: { scope: string; notice?: string | null }): void {
  const { scope, notice } = result;
  if (notice) void vscode.window.showWarningMessage(forNotification(`turnfold: ${notice}`));
  vscode.window.setStatusBarMessage(forLabel(`${change}, in ${scope} settings`), CONFIRMATION_MS);
}
