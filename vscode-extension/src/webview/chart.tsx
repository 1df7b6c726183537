import { scaleLinear } from "d3-scale";
import { area, line } from "d3-shape";
import { useEffect, useState } from "preact/hooks";
import type { CallSize } from "turnfold-client";
import { tokens } from "../format.ts";

const HEIGHT = 180;
const MARGIN = { top: 10, right: 16, bottom: 24, left: 44 };
const PIXELS_PER_TICK = 90;

/** Context size per call, with and without turnfold. The legend reads out the call under the pointer. */
export function Chart({ calls }: { calls: CallSize[] }) {
  const width = usePageWidth();
  const [pointed, point] = useState<number>();
  const number = pointed ?? calls.length;
  const call = calls[number - 1];
  if (!call) return null;

  const largest = calls.reduce((most, { before, after }) => Math.max(most, before, after), 1);
  const x = scaleLinear([1, calls.length], [MARGIN.left, width - MARGIN.right]).clamp(true);
  const y = scaleLinear([0, largest], [HEIGHT - MARGIN.bottom, MARGIN.top]).nice(4);
  const across = (_: CallSize, index: number) => x(index + 1);
  const raw = ({ before }: CallSize) => y(before);
  const sent = ({ after }: CallSize) => y(after);

  return (
    <figure>
      <figcaption>
        <h2>Tokens in each call</h2>
        <span class="key sent">{tokens(call.after)} sent</span>
        <span class="key raw">{tokens(call.before)} without turnfold</span>
        <span class="quiet">in call {number}</span>
      </figcaption>
      <svg
        role="img"
        aria-label="Tokens in each call, with and without turnfold"
        height={HEIGHT}
        onPointerMove={(event) => point(Math.round(x.invert(event.offsetX)))}
        onPointerLeave={() => point(undefined)}
      >
        {y.ticks(4).map((tick) => (
          <g key={tick} transform={`translate(0 ${y(tick)})`}>
            <line x1={MARGIN.left} x2={width - MARGIN.right} />
            <text x={MARGIN.left - 8} dy="0.32em" text-anchor="end">
              {tokens(tick)}
            </text>
          </g>
        ))}
        {x
          .ticks(width / PIXELS_PER_TICK)
          .filter(Number.isInteger)
          .map((tick) => (
            <text key={tick} x={x(tick)} y={HEIGHT - 6} text-anchor="middle">
              {tick}
            </text>
          ))}
        <path class="saved" d={area(across, sent, raw)(calls) ?? ""} />
        <path class="raw" d={line(across, raw)(calls) ?? ""} />
        <path class="sent" d={line(across, sent)(calls) ?? ""} />
        <circle class="raw" cx={x(number)} cy={raw(call)} r="4" />
        <circle class="sent" cx={x(number)} cy={sent(call)} r="4" />
      </svg>
    </figure>
  );
}

function usePageWidth(): number {
  const page = document.querySelector("main") as HTMLElement;
  const [width, setWidth] = useState(page.clientWidth);
  useEffect(() => {
    const observer = new ResizeObserver(() => setWidth(page.clientWidth));
    observer.observe(page);
    return () => observer.disconnect();
  }, [page]);
  return width;
}
