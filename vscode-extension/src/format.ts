/** Figures and names as the tooltip, the pickers and the session view write them. */

import type { SessionSummary, Span } from "turnfold-client";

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

export function shrinkage({ tokensBefore, tokensAfter }: Span): string {
  return `${tokens(tokensBefore)} → ${tokens(tokensAfter)} tokens`;
}

/** Such as "Turn 4, steps 1-12". */
export function place(span: Span): string {
  return span.place?.replace(/^t/, "T") ?? span.id;
}

export function sessionName({ prompt, sessionId }: SessionSummary): string {
  return prompt || sessionId;
}

export function folderName(path: string): string {
  return path.split(/[\\/]/).at(-1) || path;
}
