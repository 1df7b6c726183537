/** A project for each workspace folder, and which of them the user is looking at. */

import * as vscode from "vscode";
import { offerInstallation, PATH_SETTING, ProgramMissing } from "./program.ts";
import { Project } from "./project.ts";

/** A project keeps the status bar until it has been idle this long, or two would take turns. */
const IDLE_MS = 180_000;

export class Projects implements vscode.Disposable {
  readonly #changes = new vscode.EventEmitter<void>();
  readonly onDidChange = this.#changes.event;
  readonly #byUri = new Map<string, Project>();
  readonly #listeners: vscode.Disposable;
  #chosen?: Project;
  #busiest?: Project;
  #hasOfferedInstallation = false;

  constructor(private readonly log: vscode.LogOutputChannel) {
    this.#listeners = vscode.Disposable.from(
      vscode.workspace.onDidChangeWorkspaceFolders(({ added, removed }) => {
        for (const folder of removed) this.#remove(folder);
        for (const folder of added) this.#add(folder);
      }),
      vscode.workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration(PATH_SETTING)) this.restart();
      }),
      vscode.window.onDidChangeActiveTextEditor((editor) => this.#follow(editor)),
    );
    for (const folder of vscode.workspace.workspaceFolders ?? []) this.#add(folder);
    this.#follow(vscode.window.activeTextEditor);
  }

  get all(): Project[] {
    return [...this.#byUri.values()];
  }

  /** Leaves out each folder that belongs to the same project as an earlier one. */
  get distinct(): Project[] {
    return this.all.filter(
      ({ root }, index, all) => index === all.findIndex((other) => other.root === root),
    );
  }

  /** The one last edited or chosen; until then, the one whose agent is at work. */
  get current(): Project | undefined {
    return this.#chosen ?? this.#busiest ?? this.all[0];
  }

  containing(uri: vscode.Uri): Project | undefined {
    const folder = vscode.workspace.getWorkspaceFolder(uri);
    return folder && this.#byUri.get(folder.uri.toString());
  }

  choose(project: Project | undefined): void {
    if (project === this.#chosen) return;
    this.#chosen = project;
    this.#changes.fire();
  }

  restart(): void {
    this.#hasOfferedInstallation = false;
    for (const project of this.all) project.start();
  }

  async close(): Promise<void> {
    await Promise.all(this.all.map((project) => project.close()));
  }

  dispose(): void {
    this.#listeners.dispose();
    this.#changes.dispose();
  }

  #add(folder: vscode.WorkspaceFolder): void {
    if (folder.uri.scheme !== "file") return;
    const project: Project = new Project(folder, this.log, () => this.#changed(project), this);
    this.#byUri.set(folder.uri.toString(), project);
    project.start();
  }

  #remove(folder: vscode.WorkspaceFolder): void {
    const project = this.#byUri.get(folder.uri.toString());
    this.#byUri.delete(folder.uri.toString());
    if (project === this.#chosen) this.#chosen = undefined;
    if (project === this.#busiest) this.#busiest = undefined;
    void project?.close();
    this.#changes.fire();
  }

  #follow(editor: vscode.TextEditor | undefined): void {
    this.choose((editor && this.containing(editor.document.uri)) ?? this.#chosen);
  }

  #changed(project: Project): void {
    if (!this.all.includes(project)) return; // it has been removed, and is closing
    const { failure } = project;
    for (const other of this.all) {
      if (lastRequestAt(other) > lastRequestAt(this.#busiest) + IDLE_MS) this.#busiest = other;
    }
    if (failure instanceof ProgramMissing && !this.#hasOfferedInstallation) {
      this.#hasOfferedInstallation = true;
      void offerInstallation(failure.message);
    }
    this.#changes.fire();
  }
}

/** When the last request came from any of a project's sessions that has not ended. */
function lastRequestAt(project: Project | undefined): number {
  const sessions = project?.status?.sessions.filter(({ ended }) => !ended) ?? [];
  return sessions.reduce((latest, { updatedAt }) => Math.max(latest, updatedAt), 0);
}
