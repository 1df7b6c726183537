import type { CallSize, SessionSummary, Span } from "turnfold-client";

/** What the user has asked to see. Without a session, the view shows the status bar's. */
export interface Choice {
  /** The URI of a workspace folder. */
  folder?: string;
  sessionId?: string;
}

export interface Report {
  sessions: SessionSummary[];
  session: SessionSummary;
  calls: CallSize[];
  spans: Span[];
  earlier: Span[];
}

export interface ToView {
  choice: Choice;
  folders: { uri: string; name: string }[];
  /** A report, or why there is none. */
  content: Report | string;
}

export type FromView =
  | { type: "ready" }
  | { type: "choose"; choice: Choice }
  | { type: "open"; sessionId: string; span: Span };
