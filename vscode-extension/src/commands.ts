/** The palette's commands, and the menu of them that a click on the status bar opens. */

import * as vscode from "vscode";
import { showingErrors } from "./errors.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import type { SessionView } from "./sessionView.ts";
import { chooseModel, chooseStrategy, openSettings, toggleReasoningZip } from "./settings.ts";
import { chooseSpan } from "./spans.ts";
import { forLabel } from "./text.ts";

export function registerCommands(
  projects: Projects,
  sessionView: SessionView,
  log: vscode.LogOutputChannel,
): vscode.Disposable {
  const inProject = (run: (project: Project) => unknown) => () => {
    if (!projects.current) throw new Error("open a folder first");
    return run(projects.current);
  };
  const commands = {
    showActions: inProject((project) => showActions(project, projects.distinct.length > 1)),
    chooseModel: inProject(chooseModel),
    chooseStrategy: inProject(chooseStrategy),
    pause: inProject((project) => project.request("setPaused", { paused: true })),
    resume: inProject((project) => project.request("setPaused", { paused: false })),
    toggleReasoningZip: inProject(toggleReasoningZip),
    showSession: inProject((project) => sessionView.show(project)),
    openSpan: inProject((current) => {
      const project = sessionView.project ?? current;
      return chooseSpan(project, sessionView.sessionIn(project));
    }),
    chooseFolder: () => chooseFolder(projects),
    openSettings: inProject(openSettings),
    showLog: () => log.show(),
    restart: () => projects.restart(),
  };
  return vscode.Disposable.from(
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`turnfold.${name}`, () => showingErrors(run)),
    ),
  );
}

async function showActions({ name, status, failure }: Project, hasOthers: boolean): Promise<void> {
  const action = (command: string, label: string, value = "") => ({
    command,
    label,
    description: forLabel(value),
  });
  const zip = status && (status.reasoningZip.enabled ? "on" : "off");
  const states = status ? [status.compress, ...status.sessions] : [];
  const whileRunning = [
    action("showSession", "$(graph-line) Show session"),
    action("openSpan", "$(split-horizontal) Open a span beside its original"),
    ...(states.some(({ paused }) => !paused)
      ? [action("pause", "$(debug-pause) Pause folding", `in ${name}`)]
      : []),
    ...(states.some(({ paused }) => paused)
      ? [action("resume", "$(debug-continue) Resume folding", `in ${name}`)]
      : []),
    action(
      "chooseModel",
      "$(chip) Choose compression model",
      status && (status.compress.model ?? "off"),
    ),
    action("chooseStrategy", "$(fold) Choose strategy", status?.compress.strategy),
    action("toggleReasoningZip", "$(file-zip) Toggle reasoning zip", zip),
    action("openSettings", "$(gear) Open settings"),
  ];
  const actions = [
    ...(failure ? [] : whileRunning),
    ...(hasOthers ? [action("chooseFolder", "$(root-folder) Choose folder", name)] : []),
    action("showLog", "$(output) Show log"),
    action("restart", "$(debug-restart) Restart"),
  ];
  const chosen = await vscode.window.showQuickPick(actions, { title: "turnfold" });
  if (chosen) await vscode.commands.executeCommand(`turnfold.${chosen.command}`);
}

async function chooseFolder(projects: Projects): Promise<void> {
  const items = projects.distinct.map((project) => ({
    project,
    label: forLabel(project.name),
    description: project.status?.text,
  }));
  const chosen = await vscode.window.showQuickPick(items, { title: "Folder to show" });
  if (chosen) projects.choose(chosen.project);
}
