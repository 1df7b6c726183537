/** The page's link to the extension, and what it keeps while it is hidden or the window reloads. */

import type { Choice, FromView } from "./messages.ts";

interface Saved {
  choice?: Choice;
  /** The ids of the spans whose forms are expanded. */
  expanded: string[];
  scrollY: number;
}

const editor = acquireVsCodeApi<Saved>();

export function send(message: FromView): void {
  editor.postMessage(message);
}

export function saved(): Saved {
  return editor.getState() ?? { expanded: [], scrollY: 0 };
}

export function save(change: Partial<Saved>): void {
  editor.setState({ ...saved(), ...change });
}
