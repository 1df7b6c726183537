import type { Bill, ModelUsage, SessionSummary, Status } from "turnfold-client";
import { MarkdownString } from "vscode";
import { dollars, plural, rereads, sessionName, tokens } from "./format.ts";
import type { Project } from "./project.ts";
import { forMarkdown } from "./text.ts";

type Row = [name: string, value: string];

export function tooltip(project: Project): MarkdownString {
  const { status, failure } = project;
  const paragraphs = [`**turnfold** in ${forMarkdown(project.name)}`];
  const reason = status?.compress.reason;
  const isWaiting = status?.compress.active && !status.sessions.length;
  const notes = [
    ["Stopped", failure?.message],
    ["Warning", status?.warning],
    [isWaiting ? "Sessions" : "Not folding", reason === status?.warning ? null : reason],
    ["Not zipping", status?.reasoningZip.reason],
  ];
  for (const [name, text] of notes) {
    if (text) paragraphs.push(`**${name}:** ${forMarkdown(text)}`);
  }
  if (status) {
    const rows = [...sessionRows(status, project.session()), ...projectRows(status)];
    const lines = rows.map(
      ([name, value]) => `| ${name.replaceAll(" ", "&nbsp;")}&emsp; | ${forMarkdown(value)} |`,
    );
    paragraphs.push(["| | |", "|:--|:--|", ...lines].join("\n"));
  }
  return new MarkdownString(paragraphs.join("\n\n"));
}

function sessionRows({ compress }: Status, session: SessionSummary | undefined): Row[] {
  const folded = `${plural(compress.spans, "span")}, ${perRequest(compress.tokensSaved)}`;
  const settings: Row[] = [
    ["Model", compress.model ?? "off"],
    ["Strategy", compress.strategy],
  ];
  if (!session) return settings;
  return [
    ["Session", sessionName(session)],
    ...settings,
    ["Folding", compress.spans ? folded : "no spans"],
    ["Input bill", comparison(session.bill)],
    ...(session.bill?.rereadTokens ? [["Re-reads", rereads(session.bill)] satisfies Row] : []),
  ];
}

function projectRows(status: Status): Row[] {
  const { compress, compaction, reasoningZip: zip, usage, bill } = status;
  const compacted = `${plural(compaction.checkpoints, "checkpoint")}, ${perRequest(compaction.tokensSaved)}`;
  const zipped =
    `${plural(zip.traces, "trace")}, ${tokens(zip.storedTokensSaved)} tokens saved in the ` +
    `history, ${tokens(zip.promptTokensSaved)} in prompts`;
  const saved = `${tokens(compress.totalTokensSaved)} fewer tokens sent`;
  const calls = usage.length ? usage.map(ownCalls) : ["none"];
  return [
    ["Compaction", compaction.checkpoints ? compacted : unused(compaction, "checkpoints")],
    ["Reasoning zip", zip.traces ? zipped : unused(zip, "traces")],
    ...calls.map((text, index): Row => [index ? "" : "Own calls", text]),
    ["All sessions", bill ? `${saved}, ${bill.text}` : saved],
  ];
}

function perRequest(count: number): string {
  return `${tokens(count)} tokens saved per request`;
}

function comparison(bill: Bill | null | undefined): string {
  if (!bill) return "no prices known";
  return `${bill.text}: ${dollars(bill.after)} with turnfold, ${dollars(bill.before)} without`;
}

function unused({ enabled }: { enabled: boolean }, things: string): string {
  return enabled ? `no ${things}` : "off";
}

function ownCalls(usage: ModelUsage): string {
  const { inputTokens = 0, outputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0 } = usage;
  const used = tokens(inputTokens + outputTokens + cacheReadTokens + cacheWriteTokens);
  const cost = usage.cost == null ? "" : `, ${dollars(usage.cost)}`;
  return `${usage.model} for ${usage.feature}: ${plural(usage.calls, "call")}, ${used} tokens${cost}`;
}
