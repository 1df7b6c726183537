/** Opens a span's original beside its form, as read-only plain text. */

import type { RecallResult, SessionSummary, Span } from "turnfold-client";
import * as vscode from "vscode";
import { place, plural, sessionName, shrinkage, subject, unmarked } from "./format.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import { forLabel } from "./text.ts";

const SCHEME = "turnfold";
/** The manifest gives whatever lies in this folder a language of its own, for its line wrapping. */
const FOLDER = "folded by turnfold";
const SIDES = { original: "original", form: "as sent" };
const TAB_CHARACTERS = 40;
const FORGOTTEN =
  "turnfold no longer has this text. Its session was forgotten, or went unused for 30 days.\n";

/** All that a document needs, so that VS Code can restore its tab after a reload. */
interface Address {
  folder: string;
  sessionId: string;
  id: string;
  side: keyof typeof SIDES;
}

/** As a file system, since VS Code restores no tab of a plain virtual document. */
export function serveSpanDocuments(projects: Projects): vscode.Disposable {
  const refuse = (uri: vscode.Uri) => {
    throw vscode.FileSystemError.NoPermissions(uri);
  };
  const files: vscode.FileSystemProvider = {
    async readFile(uri) {
      const text = await read(projects, JSON.parse(uri.query));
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
    span,
    label: forLabel(subject(span)),
    description: shrinkage(span),
    detail: forLabel([place(span), span.prompt, `id ${span.id}`].filter(Boolean).join(" · ")),
  }));
  const title = `${plural(spans.length, "span")} in ${project.name}: ${sessionName(session)}`;
  const chosen = await vscode.window.showQuickPick(items, {
    title: unmarked(title),
    matchOnDetail: true,
  });
  if (chosen) await openSpan(project, session.sessionId, chosen.span);
}

export async function openSpan(project: Project, sessionId: string, span: Span): Promise<void> {
  const open = (side: Address["side"]) => {
    const address: Address = {
      folder: project.folder.uri.toString(),
      sessionId,
      id: span.id,
      side,
    };
    const parts = {
      scheme: SCHEME,
      path: `/${FOLDER}/${place(span)}/${tabName(span)} (${SIDES[side]})`,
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

/** A span's subject without the folders of any path in it, since a slash would end the name. */
function tabName(span: Span): string {
  const name = [
    ...unmarked(subject(span))
      .replace(/\S*[\\/](?=[^\s\\/])/g, "")
      .replace(/[\\/]/g, ""),
  ];
  return name.slice(0, TAB_CHARACTERS).join("") + (name.length > TAB_CHARACTERS ? "…" : "");
}

async function read(projects: Projects, { folder, sessionId, id, side }: Address): Promise<string> {
  const project = projects.containing(vscode.Uri.parse(folder));
  if (!project) return "This text belongs to a folder that is no longer in the workspace.\n";
  const span = (await spansOf(project, sessionId)).find((candidate) => candidate.id === id);
  if (!span) return FORGOTTEN;
  return side === "form" ? span.form : readOriginal(project, sessionId, id);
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
