/** Opens a span's original beside its form, as read-only plain text. */

import type { RecallResult } from "turnfold-client";
import * as vscode from "vscode";
import { headline, plural, shrinkage } from "./format.ts";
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

export function serveSpanDocuments(projects: Projects): vscode.Disposable {
  return vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    provideTextDocumentContent(uri) {
      const { folder, sessionId, id, side }: Address = JSON.parse(uri.query);
      const project = projects.containing(vscode.Uri.parse(folder));
      if (!project) throw new Error("this span's folder is no longer in the workspace");
      return side === "form" ? readForm(project, sessionId, id) : readOriginal(project, id);
    },
  });
}

export async function chooseSpan(project: Project): Promise<void> {
  const [latest] = (await project.request("status", {})).sessions;
  if (!latest?.spans) throw new Error("the latest session has no folded spans");
  const { sessionId } = latest;
  const { spans } = await project.request("listSpans", { sessionId });
  const items = spans.map((span) => ({
    id: span.id,
    label: forLabel(headline(span)),
    detail: `${span.id} · ${shrinkage(span)}`,
  }));
  const title = `${plural(spans.length, "span")} in the latest session`;
  const chosen = await vscode.window.showQuickPick(items, { title, matchOnDetail: true });
  if (chosen) await openSpan(project, sessionId, chosen.id);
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

async function readForm(project: Project, sessionId: string, id: string): Promise<string> {
  const { spans } = await project.request("listSpans", { sessionId });
  const span = spans.find((candidate) => candidate.id === id);
  if (!span) throw new Error(`span ${id} is no longer part of its session`);
  return span.form;
}

async function readOriginal(project: Project, id: string): Promise<string> {
  let text = "";
  for (let offset: number | null | undefined = 0; offset != null; ) {
    const page: RecallResult = await project.request("recall", { id, offset });
    text += page.text;
    offset = page.nextOffset;
  }
  return text;
}
