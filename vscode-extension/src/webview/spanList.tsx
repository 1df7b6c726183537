import type { Span } from "turnfold-client";
import { place, shrinkage } from "../format.ts";
import { save, saved, send } from "./editor.ts";

export function SpanList({ spans, sessionId }: { spans: Span[]; sessionId: string }) {
  return spans.map((span, index) => (
    <article key={span.id}>
      <details
        open={saved().expanded.includes(span.id)}
        onToggle={(event) => setExpanded(span.id, event.currentTarget.open)}
      >
        <summary>
          <span class="place">{place(span)}</span>
          <span class="prompt">{span.prompt !== spans[index - 1]?.prompt && span.prompt}</span>
          <span class="sizes quiet">{shrinkage(span)}</span>
        </summary>
        <p class="quiet">
          The model reads this in its place. Written by {span.model}, with the id {span.id}.
        </p>
        <pre>{span.form}</pre>
      </details>
      <button type="button" onClick={() => send({ type: "open", sessionId, id: span.id })}>
        Open original
      </button>
    </article>
  ));
}

function setExpanded(id: string, isExpanded: boolean): void {
  const others = saved().expanded.filter((other) => other !== id);
  save({ expanded: isExpanded ? [...others, id] : others });
}
