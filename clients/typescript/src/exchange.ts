import type { TransformRequestResult } from "./protocol.ts";
import type { Params, Sidecar } from "./sidecar.ts";

type Outcome = Pick<Params<"onResponse">, "status" | "reply" | "error" | "timings">;

/** One model request, from its transformation to the report of its response. Never rejects. */
export class Exchange {
  readonly #sidecar: Sidecar;
  readonly original: Params<"transformRequest">;
  /** What to send. Undefined after failing open. */
  result: TransformRequestResult | undefined;
  #isRetry = false;
  #standingError: string | undefined;

  constructor(sidecar: Sidecar, original: Params<"transformRequest">) {
    this.#sidecar = sidecar;
    this.original = original;
  }

  async transform(signal?: AbortSignal): Promise<void> {
    this.result = await this.#sidecar.transformRequest(this.original, signal);
  }

  async report(outcome: Outcome): Promise<void> {
    if (!this.result) return;
    const { requestId } = this.result;
    await this.#sidecar.request("onResponse", { requestId, ...outcome }).catch(() => {});
  }

  /** Reports a refusal. True means that `result` is now a repaired request, which happens once. */
  async repair(error: string, signal?: AbortSignal, status = 400): Promise<boolean> {
    if (this.#isRetry) {
      await this.report({ status, error });
      return false;
    }
    // The whole request goes along, for a sidecar that never saw it.
    const refusal = { ...this.original, requestId: this.result?.requestId, status, error };
    const answer = await this.#sidecar.request("onResponse", refusal, signal).catch(() => {});
    if (!answer?.retry) return false;
    this.result = answer.retry;
    this.#isRetry = true;
    if (answer.errorStands) this.#standingError = error;
    return true;
  }

  /** The first error, if the host should get that in place of the repaired request's refusal. */
  errorInPlaceOf(status: number): string | undefined {
    return status === 400 || status === 422 ? this.#standingError : undefined;
  }
}
