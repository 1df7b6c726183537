/** Finds the `turnfold` program, or says how to get it. */

import { homedir } from "node:os";
import { resolve } from "node:path";
import * as vscode from "vscode";
import which from "which";
import { forNotification } from "./text.ts";

export const PATH_SETTING = "turnfold.path";

export class ProgramMissing extends Error {}

export async function findProgram(): Promise<string> {
  const configured = vscode.workspace.getConfiguration().get<string>(PATH_SETTING)?.trim();
  const name = configured ? resolve(homedir(), configured.replace(/^~[\\/]/, "")) : "turnfold";
  const found = await which(name, { nothrow: true });
  if (found) return found;
  const where = configured ? `at ${name}` : "on PATH";
  throw new ProgramMissing(
    `turnfold was not found ${where}. To install it, run "uv tool install ." in a clone of turnfold.`,
  );
}

export async function offerInstallation(message: string): Promise<void> {
  const [retry, setPath] = ["Try Again", "Set Path"];
  const choice = await vscode.window.showErrorMessage(forNotification(message), retry, setPath);
  if (choice === retry) await vscode.commands.executeCommand("turnfold.restart");
  if (choice === setPath) {
    await vscode.commands.executeCommand("workbench.action.openSettings", PATH_SETTING);
  }
}
