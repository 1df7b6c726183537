/** Figures and names as the tooltip, the pickers and the session view write them. */

import type { Bill, SessionSummary, Span } from "turnfold-client";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function tokens(count: number): string {
  return compact.format(count).replace("K", "k");
}

/** With as many places as the sidecar and the command line give. */
export function dollars(amount: number): string {
  const minimumFractionDigits = amount && Math.abs(amount) < 0.1 ? 4 : 2;
  return amount.toLocaleString("en", { style: "currency", currency: "USD", minimumFractionDigits });
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function shrinkage(...spans: Span[]): string {
  const total = (side: "tokensBefore" | "tokensAfter") =>
    tokens(spans.reduce((sum, span) => sum + span[side], 0));
  return `${total("tokensBefore")} → ${total("tokensAfter")} tokens`;
}

/** What the agent fetched again because it had been folded. The saving is net of it. */
export function rereads({ rereadTokens = 0, rereads: cost = 0 }: Bill): string {
  return `${tokens(rereadTokens)} tokens fetched again, for ${dollars(cost)} of the bill`;
}

/** Such as "Turn 4, step 12" or "Turns 1-3". */
export function place(span: Span): string {
  return span.place?.split(": ")[0]?.replace(/^t/, "T") ?? "An earlier turn";
}

/** What a span holds: the call whose result it is, or else its place. */
export function subject(span: Span): string {
  return span.place?.match(/: (.+)/)?.[1] ?? place(span);
}

export function sessionName({ prompt, agent }: SessionSummary): string {
  return prompt || `Untitled ${agent ? `${agent} ` : ""}session`;
}

/** Splits text at the backticks with which turnfold and its users mark code. */
export function pieces(text: string): { text: string; isCode: boolean }[] {
  return text
    .split(/`+/)
    .map((piece, index) => ({ text: piece, isCode: index % 2 === 1 }))
    .filter((piece) => piece.text);
}

/** For places that cannot set code apart. */
export function unmarked(text: string): string {
  return text.replaceAll("`", "");
}

export function folderName(path: string): string {
  return path.split(/[\\/]/).at(-1) || path;
}
