/** Settings and conversations come from anywhere, so their text must not become VS Code's markup. */

export function forMarkdown(text: string): string {
  return text.replace(/\s+/g, " ").replace(/[!-/:-@[-`{-~]/g, "\\$&");
}

/** Labels draw `$(name)` as an icon. */
export function forLabel(text: string): string {
  return text.replaceAll("$(", "\\$(");
}

/** Notifications turn `[text](command:...)` into a link that runs the command. */
export function forNotification(text: string): string {
  return text.replaceAll("](", "] (");
}
