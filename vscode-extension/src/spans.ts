/** Opens a span's original beside its form, as read-only plain text. */

import type { RecallResult, SessionSummary, Span } from "turnfold-client";
import * as vscode from "vscode";
import { place, plural, sessionName, shrinkage } from "./format.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import { forLabel } from "./text.ts";

const SCHEME = "turnfold";

/** All that a document needs, so that VS Code can restore its tab after a reload. */
interface Address {
  folder: string;
  sessionId: string;
  id: string;
  side: "original" | "form";
}

/** As a file system, since VS Code restores no tab of a plain virtual document. */
export function serveSpanDocuments(projects: Projects): vscode.Disposable {
  const refuse = (uri: vscode.Uri) => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  const files: vscode.FileSystemProvider = {
    async readFile(uri) {
      const { folder, sessionId, id, side }: Address = JSON.parse(uri.query);
      const project = projects.containing(vscode.Uri.parse(folder));
      if (!project) throw new Error("this span's folder is no longer in the workspace");
      const text = await (side === "form" ? readForm : readOriginal)(project, sessionId, id);
      return Buffer.from(text.replaceAll("\0", "␀")); // or VS Code would take it for binary
    },
    stat: () => ({ type: vscode.FileType.File, ctime: 0, mtime: 0, size: 0 }),
    readDirectory: () => [],
    watch: () => vscode.Disposable.from(),
    onDidChangeFile: () => vscode.Disposable.from(),
    createDirectory: refuse,
    writeFile: refuse,
    delete: refuse,
    rename: refuse,
  };
  return vscode.workspace.registerFileSystemProvider(SCHEME, files, { isReadonly: true });
}

export async function chooseSpan(project: Project, session?: SessionSummary): Promise<void> {
  if (!session) throw new Error(`no agent has sent a request through turnfold in ${project.name}`);
  const spans = await spansOf(project, session.sessionId);
  if (!spans.length) throw new Error(`nothing is folded in “${sessionName(session)}”`);
  const items = spans.map((span) => ({
    id: span.id,
    label: forLabel([place(span), span.prompt].filter(Boolean).join(": ")),
    detail: `${span.id} · ${shrinkage(span)}`,
  }));
  const title = `${plural(spans.length, "span")} in ${project.name}: ${sessionName(session)}`;
  const chosen = await vscode.window.showQuickPick(items, { title, matchOnDetail: true });
  if (chosen) await openSpan(project, session.sessionId, chosen.id);
}

export async function openSpan(project: Project, sessionId: string, id: string): Promise<void> {
  const open = (side: Address["side"]) => {
    const address: Address = { folder: project.folder.uri.toString(), sessionId, id, side };
    const parts = {
      scheme: SCHEME,
      path: `/${id} ${side}.turnfold`,
      query: JSON.stringify(address),
    };
    return vscode.workspace.openTextDocument(vscode.Uri.from(parts));
  };
  const [original, form] = await Promise.all([open("original"), open("form")]);
  await vscode.window.showTextDocument(original, vscode.ViewColumn.One);
  await vscode.window.showTextDocument(form, vscode.ViewColumn.Two);
}

async function spansOf(project: Project, sessionId: string): Promise<Span[]> {
  const { spans, earlier = [] } = await project.request("listSpans", { sessionId });
  return [...spans, ...earlier];
}

async function readForm(project: Project, sessionId: string, id: string): Promise<string> {
  const span = (await spansOf(project, sessionId)).find((candidate) => candidate.id === id);
  if (!span) throw new Error(`span ${id} is no longer part of its session`);
  return span.form;
}

async function readOriginal(project: Project, sessionId: string, id: string): Promise<string> {
  let text = "";
  for (let offset: number | null | undefined = 0; offset != null; ) {
    const page: RecallResult = await project.request("recall", { sessionId, id, offset });
    text += page.text;
    offset = page.nextOffset;
  }
  return text;
}
