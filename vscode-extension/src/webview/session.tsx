/** The session view's page. Preact writes every string as a text node. */

import { render } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { folderName, plural, sessionName } from "../format.ts";
import { Chart } from "./chart.tsx";
import { save, saved, send } from "./editor.ts";
import type { Report, ToView } from "./messages.ts";
import { Pickers } from "./pickers.tsx";
import { SpanList } from "./spanList.tsx";
import { Totals } from "./totals.tsx";

function Page(message: ToView) {
  const { content } = message;
  return (
    <>
      <Pickers {...message} />
      {typeof content === "string" ? <p class="quiet">{content}</p> : <Session {...content} />}
    </>
  );
}

function Session(report: Report) {
  const { session, calls, spans, earlier } = report;
  useSavedScroll();
  return (
    <>
      <Heading {...report} />
      {session.warning && <p class="warning">Warning: {session.warning}</p>}
      <Totals session={session} />
      <Chart calls={calls} />
      <h2>{spans.length ? `${plural(spans.length, "span")} folded` : "Nothing is folded"}</h2>
      {session.reason && session.reason !== session.warning && (
        <p class="quiet reason">{session.reason}.</p>
      )}
      <SpanList spans={spans} sessionId={session.sessionId} />
      {earlier.length > 0 && <h2>Folded earlier, but not in the last call</h2>}
      <SpanList spans={earlier} sessionId={session.sessionId} />
    </>
  );
}

function Heading({ session, sessions }: Report) {
  const { project, model, strategy, compressionModel } = session;
  const parent = sessions.find(({ sessionId }) => sessionId === session.parentSessionId);
  const facts = [
    project && folderName(project),
    model,
    compressionModel && `${strategy} strategy, forms by ${compressionModel}`,
    parent && `subagent of “${sessionName(parent)}”`,
  ];
  return (
    <header>
      <h1>{sessionName(session)}</h1>
      <p class="quiet">{facts.filter(Boolean).join(" · ")}</p>
    </header>
  );
}

/** The page is empty when it loads, so the browser cannot restore the place itself. */
function useSavedScroll(): void {
  useLayoutEffect(() => {
    scrollTo(0, saved().scrollY);
    const remember = () => save({ scrollY });
    addEventListener("scroll", remember);
    return () => removeEventListener("scroll", remember);
  }, []);
}

addEventListener("message", ({ data }: MessageEvent<ToView>) => {
  save({ choice: data.choice });
  render(<Page {...data} />, document.querySelector("main") as HTMLElement);
});
send({ type: "ready" });
