import type { CallSize, SessionSummary, Span } from "turnfold-client";

export interface Report {
  sessions: SessionSummary[];
  session: SessionSummary;
  /** The user chose this session; otherwise the view follows the latest. */
  isPinned: boolean;
  calls: CallSize[];
  spans: Span[];
}

export type ToView = Report | { notice: string };

export type FromView =
  | { type: "ready" }
  | { type: "select"; sessionId?: string }
  | { type: "open"; sessionId: string; id: string };
