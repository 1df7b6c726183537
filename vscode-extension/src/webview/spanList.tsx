import type { Span } from "turnfold-client";
import { place, shrinkage, subject } from "../format.ts";
import { save, saved, send } from "./editor.ts";
import { Prose } from "./prose.tsx";

/** The spans under the turn in which each begins. */
export function SpanList({ spans, sessionId }: { spans: Span[]; sessionId: string }) {
  return [...Map.groupBy(spans, ({ turn }) => turn)].map(([turn, ofTurn]) => (
    <section key={turn}>
      <h3>
        <span class="turn">{turn ? `Turn ${turn}` : "Earlier"}</span>
        <span class="prompt">
          <Prose text={ofTurn[0]?.prompt ?? ""} />
        </span>
        <span class="sizes quiet">{shrinkage(...ofTurn)}</span>
      </h3>
      {ofTurn.map((span) => (
        <SpanRow key={span.id} span={span} sessionId={sessionId} />
      ))}
    </section>
  ));
}

function SpanRow({ span, sessionId }: { span: Span; sessionId: string }) {
  return (
    <article>
      <details
        open={saved().expanded.includes(span.id)}
        onToggle={(event) => setExpanded(span.id, event.currentTarget.open)}
      >
        <summary>
          <span class="subject">{subject(span)}</span>
          <span class="sizes quiet">{shrinkage(span)}</span>
        </summary>
        <p class="quiet">
          {place(span)}. The model reads this in its place, as written by {span.model}:
        </p>
        <pre>{span.form}</pre>
      </details>
      <button type="button" onClick={() => send({ type: "open", sessionId, span })}>
        Open original
      </button>
    </article>
  );
}

function setExpanded(id: string, isExpanded: boolean): void {
  const others = saved().expanded.filter((other) => other !== id);
  save({ expanded: isExpanded ? [...others, id] : others });
}
