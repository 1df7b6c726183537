/** The session view's page. Preact writes every string as a text node. */

import { render } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { folderName, plural, sessionName } from "../format.ts";
import { Chart } from "./chart.tsx";
import { save, saved, send } from "./editor.ts";
import type { Report, ToView } from "./messages.ts";
import { Pickers } from "./pickers.tsx";
import { Prose } from "./prose.tsx";
import { SpanList } from "./spanList.tsx";
import { Totals } from "./totals.tsx";

function Page(message: ToView) {
  const { content } = message;
  return (
    <>
      <Pickers {...message} />
      {typeof content === "string" ? <Note text={content} /> : <Session {...content} />}
    </>
  );
}

function Note({ text }: { text: string }) {
  return (
    <p class="quiet reason">
      <Prose text={text} />
    </p>
  );
}

function Session(report: Report) {
  const { session, calls, spans, earlier } = report;
  useSavedScroll();
  return (
    <>
      <Heading {...report} />
      {session.warning && (
        <p class="warning">
          Warning: <Prose text={session.warning} />
        </p>
      )}
      {session.reason && session.reason !== session.warning && <Note text={`${session.reason}.`} />}
      <Totals session={session} />
      <Chart calls={calls} />
      <h2>{spans.length ? `${plural(spans.length, "span")} folded` : "Nothing is folded"}</h2>
      <SpanList spans={spans} sessionId={session.sessionId} />
      {earlier.length > 0 && <h2>Folded earlier, but not in the last call</h2>}
      <SpanList spans={earlier} sessionId={session.sessionId} />
    </>
  );
}

function Heading({ session, sessions }: Report) {
  const { project, agent, model, strategy, compressionModel } = session;
  const parent = sessions.find(({ sessionId }) => sessionId === session.parentSessionId);
  const facts = [
    project && folderName(project),
    agent,
    model,
    compressionModel && `folded by ${compressionModel}, ${strategy} strategy`,
    parent && `subagent of “${sessionName(parent)}”`,
  ];
  return (
    <header>
      <h1>
        <Prose text={sessionName(session)} />
      </h1>
      <p class="quiet">
        <Prose text={facts.filter(Boolean).join(" · ")} />
      </p>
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
