/** The session view's page. Preact writes every string as a text node. */

import { render } from "preact";
import type { SessionSummary, Span } from "turnfold-client";
import { headline, plural, shrinkage, tokens } from "../format.ts";
import { Chart } from "./chart.tsx";
import type { FromView, Report, ToView } from "./messages.ts";

const editor = acquireVsCodeApi();
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function send(message: FromView): void {
  editor.postMessage(message);
}

function Page({ report }: { report: Report }) {
  const { session, calls, spans } = report;
  return (
    <>
      <header>
        <h1>{session.model}</h1>
        <SessionPicker report={report} />
      </header>
      <Totals session={session} />
      <Chart calls={calls} />
      <h2>{plural(spans.length, "span")}</h2>
      {session.reason && <p class="quiet">Not folding: {session.reason}</p>}
      {spans.map((span) => (
        <SpanRow key={span.id} span={span} sessionId={session.sessionId} />
      ))}
    </>
  );
}

function SessionPicker({ report: { sessions, session, isPinned } }: { report: Report }) {
  return (
    <select
      aria-label="Session"
      value={isPinned ? session.sessionId : ""}
      onChange={(event) => send({ type: "select", sessionId: event.currentTarget.value })}
    >
      <option value="">Latest session</option>
      {sessions.map(({ sessionId, updatedAt, requests }) => (
        <option key={sessionId} value={sessionId}>
          {moment.format(updatedAt)} · {plural(requests, "call")} · {sessionId}
        </option>
      ))}
    </select>
  );
}

function Totals({ session }: { session: SessionSummary }) {
  const totals = {
    "Raw, last call": tokens(session.tokens.before),
    "Sent, last call": tokens(session.tokens.after),
    [`Saved over ${plural(session.requests, "call")}`]: tokens(session.totalTokensSaved),
  };
  return (
    <dl>
      {Object.entries(totals).map(([name, value]) => (
        <div key={name}>
          <dt class="quiet">{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function SpanRow({ span, sessionId }: { span: Span; sessionId: string }) {
  return (
    <article>
      <details>
        <summary>
          <span class="sizes quiet">{shrinkage(span)}</span>
          <span class="headline">{headline(span)}</span>
        </summary>
        <p class="quiet">Written by {span.model}</p>
        <pre>{span.form}</pre>
      </details>
      <button type="button" onClick={() => send({ type: "open", sessionId, id: span.id })}>
        Open original
      </button>
    </article>
  );
}

addEventListener("message", ({ data }: MessageEvent<ToView>) => {
  const page = "notice" in data ? <p class="quiet">{data.notice}</p> : <Page report={data} />;
  render(page, document.querySelector("main") as HTMLElement);
});
send({ type: "ready" });
