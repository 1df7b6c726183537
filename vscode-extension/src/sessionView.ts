/** The session view's panel. Its page is fixed, and all data reaches it as messages. */

import { randomUUID } from "node:crypto";
import type { SessionSummary } from "turnfold-client";
import * as vscode from "vscode";
import { showingErrors } from "./errors.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import { openSpan } from "./spans.ts";
import type { Choice, FromView, Report, ToView } from "./webview/messages.ts";

const VIEW_TYPE = "turnfold.session";

export class SessionView implements vscode.Disposable {
  readonly #assets: vscode.Uri;
  readonly #listeners: vscode.Disposable;
  #panel?: vscode.WebviewPanel;
  /** Only the user changes it. The page saves a copy, which VS Code hands back after a reload. */
  #choice: Choice = {};
  #refreshes = 0;

  constructor(
    extension: vscode.Uri,
    private readonly projects: Projects,
  ) {
    this.#assets = vscode.Uri.joinPath(extension, "dist");
    this.#listeners = vscode.Disposable.from(
      projects.onDidChange(() => this.#refresh()),
      vscode.window.registerWebviewPanelSerializer(VIEW_TYPE, {
        deserializeWebviewPanel: async (panel, saved?: { choice?: Choice }) => {
          this.#choice = saved?.choice ?? {};
          this.#adopt(panel);
        },
      }),
    );
  }

  /** The project on show, while the view is open. */
  get project(): Project | undefined {
    const { folder } = this.#choice;
    return folder ? this.projects.containing(vscode.Uri.parse(folder)) : undefined;
  }

  /** The session that the user has picked in a project, or else the status bar's. */
  sessionIn(project: Project): SessionSummary | undefined {
    return project.session(project === this.project ? this.#choice.sessionId : undefined);
  }

  show(project: Project): Promise<void> {
    if (project !== this.project) this.#choice = { folder: project.folder.uri.toString() };
    if (!this.#panel) {
      this.#adopt(
        vscode.window.createWebviewPanel(VIEW_TYPE, "turnfold", vscode.ViewColumn.Active, {
          enableFindWidget: true,
        }),
      );
    }
    this.#panel?.reveal();
    return this.#refresh();
  }

  dispose(): void {
    this.#listeners.dispose();
  }

  #adopt(panel: vscode.WebviewPanel): void {
    this.#panel = panel;
    panel.webview.options = { enableScripts: true, localResourceRoots: [this.#assets] };
    panel.webview.html = page(panel.webview, this.#assets);
    panel.webview.onDidReceiveMessage((message) => showingErrors(() => this.#receive(message)));
    panel.onDidDispose(() => {
      this.#panel = undefined;
      this.#choice = {};
    });
  }

  #receive(message: FromView): Promise<void> | undefined {
    const { project } = this;
    if (message.type === "open")
      return project && openSpan(project, message.sessionId, message.span);
    if (message.type === "choose") this.#choice = message.choice;
    return this.#refresh();
  }

  async #refresh(): Promise<void> {
    // A hidden page is unloaded, and says `ready` when it is shown again.
    if (!this.#panel?.visible) return;
    const refresh = ++this.#refreshes;
    const { project } = this;
    const content = await this.#read(project).catch((error: Error) => error.message);
    if (refresh !== this.#refreshes || !this.#panel) return;
    const folders = this.projects.distinct.map((other) => {
      const { folder, name } = project && other.root === project.root ? project : other;
      return { uri: folder.uri.toString(), name };
    });
    this.#panel.title = project ? `turnfold: ${project.name}` : "turnfold";
    const message: ToView = { choice: this.#choice, folders, content };
    await this.#panel.webview.postMessage(message);
  }

  async #read(project: Project | undefined): Promise<Report | string> {
    if (!project) return "The folder that was on show is no longer in the workspace.";
    if (!project.status) return project.failure?.message ?? "Starting…";
    const session = this.sessionIn(project);
    if (!session) return `${project.status.compress.reason}.`;
    const { sessions } = project.status;
    const params = { sessionId: session.sessionId };
    const [{ calls }, { spans, earlier = [] }] = await Promise.all([
      project.request("explain", params),
      project.request("listSpans", params),
    ]);
    return { sessions, session, calls, spans, earlier };
  }
}

function page(webview: vscode.Webview, assets: vscode.Uri): string {
  const nonce = randomUUID();
  const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(assets, name));
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return `<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8">
        <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
        <link rel="stylesheet" href="${asset("session.css")}">
      </head>
      <body>
        <main></main>
        <script nonce="${nonce}" src="${asset("session.js")}"></script>
      </body>
    </html>`;
}
