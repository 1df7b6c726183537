/** Figures as the tooltip, the pickers and the session view write them. */

import type { Span } from "turnfold-client";

const HEADLINE_CHARACTERS = 200;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const money = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 3,
});

export function tokens(count: number): string {
  return compact.format(count).replace("K", "k");
}

export function dollars(amount: number): string {
  return money.format(amount);
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function shrinkage(span: Span): string {
  return `${tokens(span.tokensBefore)} → ${tokens(span.tokensAfter)} tokens`;
}

/** How the form begins, inside its frame: for a whole turn, with the prompt. */
export function headline(span: Span): string {
  const [, opening = ""] = span.form.split(/^<\/?(?:user|record)>$/m, 2);
  return opening.slice(0, HEADLINE_CHARACTERS).replace(/\s+/g, " ").trim();
}
