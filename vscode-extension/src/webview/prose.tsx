import { pieces } from "../format.ts";

/** Text in which backticks mark code. */
export function Prose({ text }: { text: string }) {
  return pieces(text).map((piece) => (piece.isCode ? <code>{piece.text}</code> : piece.text));
}
