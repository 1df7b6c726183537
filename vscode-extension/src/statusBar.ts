import * as vscode from "vscode";
import { unmarked } from "./format.ts";
import { ProgramMissing } from "./program.ts";
import type { Project } from "./project.ts";
import type { Projects } from "./projects.ts";
import { forLabel } from "./text.ts";
import { tooltip } from "./tooltip.ts";

interface Look {
  icon: string;
  text: string;
  /** What the icon means, for screen readers. */
  state?: string;
  background?: "warning" | "error";
}

export function showStatusBar(projects: Projects): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right, 100);
  item.name = "turnfold";
  item.command = "turnfold.showActions";

  function draw(): void {
    const project = projects.current;
    if (!project) {
      item.hide();
      return;
    }
    const { icon, text, state, background } = lookOf(project);
    const { status, name, folder } = project;
    const isObvious = projects.all.length === 1 && name === folder.name;
    const parts = [text, status?.detail, status?.reasoningZip.footer, isObvious ? "" : name];
    const label = unmarked(parts.filter(Boolean).join(" · "));
    item.text = `$(${icon}) ${forLabel(label)}`;
    item.accessibilityInformation = { label: state ? `${label}, ${state}` : label };
    item.backgroundColor =
      background && new vscode.ThemeColor(`statusBarItem.${background}Background`);
    item.tooltip = tooltip(project);
    item.show();
  }

  draw();
  return vscode.Disposable.from(item, projects.onDidChange(draw));
}

function lookOf({ status, failure }: Project): Look {
  if (failure) {
    const text = failure instanceof ProgramMissing ? "turnfold: not found" : "compress: stopped";
    return { icon: "debug-disconnect", text, background: "error" };
  }
  if (!status) return { icon: "watch", text: "compress: starting" };
  const { text, warning, compress } = status;
  if (warning) return { icon: "warning", text, state: "warning", background: "warning" };
  if (compress.paused) return { icon: "debug-pause", text };
  if (compress.working) return { icon: "sync~spin", text, state: "working" };
  return { icon: compress.active ? "fold" : "circle-slash", text };
}
