import type { Bill, SessionSummary } from "turnfold-client";
import { dollars, plural, rereads, tokens } from "../format.ts";

const percent = new Intl.NumberFormat("en", { style: "percent", signDisplay: "exceptZero" });

/** Whether turnfold is worth it in this session: in money first, then in room. */
export function Totals({ session }: { session: SessionSummary }) {
  const { bill, requests, tokens: last, totalTokensSaved: saved } = session;
  return (
    <dl>
      <div class="bill">
        <dt>Input bill, over {plural(requests, "call")}</dt>
        {bill ? (
          <Money bill={bill} requests={requests} />
        ) : (
          <dd>This model’s prices are not known.</dd>
        )}
      </div>
      <div>
        <dt>Context, last call</dt>
        <dd class="figure">
          {tokens(last.after)} tokens <Change {...last} />
        </dd>
        <dd>{tokens(last.before)} without turnfold</dd>
        {saved > 0 && <dd class="quiet">{tokens(saved)} fewer tokens over all calls.</dd>}
      </div>
    </dl>
  );
}

function Money({ bill, requests }: { bill: Bill; requests: number }) {
  return (
    <>
      <dd class={bill.after > bill.before ? "figure loss" : "figure"}>
        {bill.text} <Change {...bill} />
      </dd>
      <dd>
        {dollars(bill.after)} with turnfold, {dollars(bill.before)} without
      </dd>
      {!!bill.rereadTokens && <dd class="rereads">Re-reads: {rereads(bill)}</dd>}
      <dd class="quiet">
        {basis(bill.reportedRequests, requests)}
        {bill.ownCalls > 0 && ` Includes ${dollars(bill.ownCalls)} for turnfold’s own calls.`}
        {bill.subscription && " These are API prices, which a subscriber does not pay."}
      </dd>
    </>
  );
}

function Change({ before, after }: { before: number; after: number }) {
  return before === after || !before ? null : <small>{percent.format(after / before - 1)}</small>;
}

function basis(reported: number, requests: number): string {
  if (!reported) return "Estimated from list prices.";
  const which = reported < requests ? ` for ${plural(reported, "call")}` : "";
  return `From the provider’s usage${which}; “without” is an estimate.`;
}
