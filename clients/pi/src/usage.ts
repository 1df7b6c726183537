import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { ModelUsage } from "turnfold-client";

type Count = Exclude<keyof ModelUsage, "feature" | "model">;

/** Adds turnfold's own model calls to pi's usage report, as the session's totals grow. */
export class UsageReport {
  readonly #pi: ExtensionAPI;
  #known: ModelUsage[] | undefined;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
  }

  /** The first totals are from earlier runs, which pi's session file already has. */
  update(totals: ModelUsage[]): void {
    for (const total of totals) {
      const known = (this.#known ?? totals).find(
        ({ feature, model }) => feature === total.feature && model === total.model,
      );
      const added = (count: Count) => (total[count] ?? 0) - (known?.[count] ?? 0);
      if (added("calls") > 0) this.#append(total, added);
    }
    this.#known = totals;
  }

  #append({ feature, model: name }: ModelUsage, added: (count: Count) => number): void {
    const tokens = {
      input: added("inputTokens"),
      output: added("outputTokens"),
      cacheRead: added("cacheReadTokens"),
      cacheWrite: added("cacheWriteTokens"),
    };
    const slash = name.indexOf("/");
    this.#pi.appendUsage({
      kind: "turnfold",
      note: feature,
      provider: name.slice(0, Math.max(slash, 0)),
      model: name.slice(slash + 1),
      usage: {
        ...tokens,
        totalTokens: Object.values(tokens).reduce((sum, count) => sum + count),
        cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: added("cost") },
      },
    });
  }
}
