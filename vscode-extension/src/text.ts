/** Settings and conversations come from anywhere, so their text must not become VS Code's markup. */

import { pieces, unmarked } from "./format.ts";

/** Escapes everything, but still sets code apart. */
export function forMarkdown(text: string): string {
  return pieces(text.replace(/\s+/g, " "))
    .map((piece) =>
      // In a table, a bar ends the cell even inside code.
      piece.isCode && !piece.text.includes("|")
        ? `\`${piece.text}\``
        : piece.text.replace(/[!-/:-@[-`{-~]/g, "\\$&"),
    )
    .join("");
}

/** Labels draw `$(name)` as an icon. */
export function forLabel(text: string): string {
  return unmarked(text).replaceAll("$(", "\\$(");
}

/** Notifications turn `[text](command:...)` into a link that runs the command. */
export function forNotification(text: string): string {
  return unmarked(text.replace(/`([^`]+)`/g, "“$1”")).replaceAll("](", "] (");
}
