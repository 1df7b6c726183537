import type { SessionSummary } from "turnfold-client";
import { sessionName, unmarked } from "../format.ts";
import { send } from "./editor.ts";
import type { Choice, ToView } from "./messages.ts";

const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function Pickers({ choice, folders, content }: ToView) {
  const isListed = folders.some(({ uri }) => uri === choice.folder);
  return (
    <nav>
      {(folders.length > 1 || !isListed) && (
        <select
          aria-label="Project"
          value={choice.folder}
          onChange={(event) => choose({ folder: event.currentTarget.value })}
        >
          {folders.map(({ uri, name }) => (
            <option key={uri} value={uri}>
              {name}
            </option>
          ))}
        </select>
      )}
      {typeof content !== "string" && (
        <select
          aria-label="Session"
          value={content.session.sessionId === choice.sessionId ? choice.sessionId : ""}
          onChange={(event) => choose({ ...choice, sessionId: event.currentTarget.value })}
        >
          <option value="">Current session</option>
          {content.sessions.map((session) => (
            <option key={session.sessionId} value={session.sessionId}>
              {label(session)}
            </option>
          ))}
        </select>
      )}
    </nav>
  );
}

function choose(choice: Choice): void {
  send({ type: "choose", choice });
}

function label(session: SessionSummary): string {
  const indent = session.parentSessionId ? "↳ " : "";
  const state = session.paused ? "paused" : session.ended && "ended";
  const facts = [unmarked(sessionName(session)), moment.format(session.updatedAt), state];
  return indent + facts.filter(Boolean).join(" · ");
}
