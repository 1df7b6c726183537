import type { ModelUsage, Status } from "turnfold-client";
import { MarkdownString } from "vscode";
import { dollars, plural, tokens } from "./format.ts";
import type { Project } from "./project.ts";
import { forMarkdown } from "./text.ts";

type Row = [name: string, value: string];

export function tooltip({ folder, status, failure }: Project): MarkdownString {
  const paragraphs = [`**turnfold** in ${forMarkdown(folder.name)}`];
  const notes = [
    ["Stopped", failure?.message],
    ["Warning", status?.warning],
    ["Not folding", status?.compress.reason === status?.warning ? null : status?.compress.reason],
    ["Not zipping", status?.reasoningZip.reason],
  ];
  for (const [name, text] of notes) {
    if (text) paragraphs.push(`**${name}:** ${forMarkdown(text)}`);
  }
  if (status) {
    const lines = rows(status).map(([name, value]) => `| ${name}&emsp; | ${forMarkdown(value)} |`);
    paragraphs.push(["| | |", "|:--|:--|", ...lines].join("\n"));
  }
  return new MarkdownString(paragraphs.join("\n\n"));
}

function rows({ compress, compaction, reasoningZip: zip, usage, netSaving }: Status): Row[] {
  const each = (count: number) => `${tokens(count)} tokens saved per request`;
  const folded = `${plural(compress.spans, "span")}, ${each(compress.tokensSaved)}`;
  const compacted = `${plural(compaction.checkpoints, "checkpoint")}, ${each(compaction.tokensSaved)}`;
  const zipped =
    `${plural(zip.traces, "trace")}, ${tokens(zip.storedTokensSaved)} tokens saved in the ` +
    `history, ${tokens(zip.promptTokensSaved)} in prompts`;
  const calls = usage.length ? usage.map(sideCalls) : ["none"];
  return [
    ["Model", compress.model ?? "off"],
    ["Strategy", compress.strategy],
    ["Folding", compress.spans ? folded : "no spans"],
    ["Compaction", compaction.checkpoints ? compacted : unused(compaction, "checkpoints")],
    ["Reasoning zip", zip.traces ? zipped : unused(zip, "traces")],
    ["All requests", `${tokens(compress.totalTokensSaved)} tokens saved`],
    ...calls.map((text, index): Row => [index ? "" : "Side calls", text]),
    ["Net saving", netSaving == null ? "no prices known" : `${dollars(netSaving)}, estimated`],
  ];
}

function unused({ enabled }: { enabled: boolean }, things: string): string {
  return enabled ? `no ${things}` : "off";
}

function sideCalls(usage: ModelUsage): string {
  const { inputTokens = 0, outputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0 } = usage;
  const used = tokens(inputTokens + outputTokens + cacheReadTokens + cacheWriteTokens);
  const cost = usage.cost == null ? "" : `, ${dollars(usage.cost)}`;
  return `${usage.model} for ${usage.feature}: ${plural(usage.calls, "call")}, ${used} tokens${cost}`;
}
