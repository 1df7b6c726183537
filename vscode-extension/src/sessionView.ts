/** The session view's panel. Its page is fixed, and all data reaches it as messages. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { showingErrors } from "./errors.ts";
import type { Projects } from "./projects.ts";
import { openSpan } from "./spans.ts";
import type { FromView, ToView } from "./webview/messages.ts";

export class SessionView implements vscode.Disposable {
  readonly #assets: vscode.Uri;
  readonly #listener: vscode.Disposable;
  #panel?: vscode.WebviewPanel;
  /** Unset to follow the latest session. */
  #sessionId?: string;
  #refreshes = 0;

  constructor(
    extension: vscode.Uri,
    private readonly projects: Projects,
  ) {
    this.#assets = vscode.Uri.joinPath(extension, "dist");
    this.#listener = projects.onDidChange(() => this.#refresh());
  }

  show(): void {
    this.#panel ??= this.#create();
    this.#panel.reveal();
  }

  dispose(): void {
    this.#listener.dispose();
    this.#panel?.dispose();
  }

  #create(): vscode.WebviewPanel {
    const panel = vscode.window.createWebviewPanel(
      "turnfold.session",
      "turnfold session",
      vscode.ViewColumn.Active,
      { enableScripts: true, enableFindWidget: true, localResourceRoots: [this.#assets] },
    );
    panel.webview.html = page(panel.webview, this.#assets);
    panel.webview.onDidReceiveMessage((message) => showingErrors(() => this.#receive(message)));
    panel.onDidDispose(() => {
      this.#panel = undefined;
      this.#sessionId = undefined;
    });
    return panel;
  }

  #receive(message: FromView): Promise<void> | undefined {
    const project = this.projects.current;
    if (message.type === "open") return project && openSpan(project, message.sessionId, message.id);
    if (message.type === "select") this.#sessionId = message.sessionId;
    return this.#refresh();
  }

  async #refresh(): Promise<void> {
    // A hidden page is unloaded, and says `ready` when it is shown again.
    if (!this.#panel?.visible) return;
    const refresh = ++this.#refreshes;
    const content = await this.#read().catch((error: Error) => ({ notice: error.message }));
    if (refresh === this.#refreshes) await this.#panel?.webview.postMessage(content);
  }

  async #read(): Promise<ToView> {
    const project = this.projects.current;
    if (!project?.status) return { notice: project?.failure?.message ?? "No sidecar is running." };
    const { sessions } = project.status;
    const pinned = sessions.find(({ sessionId }) => sessionId === this.#sessionId);
    const session = pinned ?? sessions[0];
    if (!session) {
      return { notice: `No agent has sent a request through turnfold in ${project.folder.name}.` };
    }
    const params = { sessionId: session.sessionId };
    const [{ calls }, { spans }] = await Promise.all([
      project.request("explain", params),
      project.request("listSpans", params),
    ]);
    return { sessions, session, isPinned: Boolean(pinned), calls, spans };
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
