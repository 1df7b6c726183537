import { Sidecar, type SidecarOptions, type Status } from "turnfold-client";
import * as vscode from "vscode";
import { registerCommands } from "./commands.ts";
import { findProgram } from "./program.ts";
import { Projects } from "./projects.ts";
import { SessionView } from "./sessionView.ts";
import { serveSpanDocuments } from "./spans.ts";
import { showStatusBar } from "./statusBar.ts";

/** What other extensions get from `getExtension("turnfold.turnfold").activate()`. */
export interface Api {
  /** A client of the caller's own, on the user's `turnfold`. The caller closes it. */
  createSidecar(options?: Omit<SidecarOptions, "command" | "args">): Promise<Sidecar>;
  /** The latest status of a workspace folder; by default, of the one in the status bar. */
  status(folder?: vscode.Uri): Status | undefined;
  onDidChangeStatus: vscode.Event<void>;
}

let running: Projects | undefined;

export function activate(context: vscode.ExtensionContext): Api {
  const log = vscode.window.createOutputChannel("turnfold", { log: true });
  const projects = new Projects(log);
  const sessionView = new SessionView(context.extensionUri, projects);
  running = projects;
  context.subscriptions.push(
    projects,
    sessionView,
    showStatusBar(projects),
    serveSpanDocuments(projects),
    registerCommands(projects, sessionView, log),
  );
  return {
    createSidecar: async (options) =>
      new Sidecar({
        root: projects.current?.folder.uri.fsPath ?? null,
        ...options,
        command: await findProgram(),
      }),
    status: (folder) => (folder ? projects.containing(folder) : projects.current)?.status,
    onDidChangeStatus: projects.onDidChange,
  };
}

export async function deactivate(): Promise<void> {
  await running?.close();
}
