// The drawing of a chart, by uPlot.

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {Tone} tone
 * @property {"area" | "line" | "bars" | "limit"} form
 *
 * @typedef {object} Band
 * @property {number} from
 * @property {number} until
 * @property {NonNullable<Sample["trouble"]>} trouble
 *
 * @typedef {object} Frame
 * @property {number} from
 * @property {number} until
 * @property {Band[]} bands
 * @property {(number | null)[][]} points Each is a time, and then a value for each line.
 * @property {Line[]} lines
 * @property {(value: number | null | undefined) => string} format
 * @property {(time: number) => string} when
 * @property {number} leastTop
 * @property {number[]} [ticks] The times that may be labelled.
 */

/** @type {Record<Band["trouble"], Tone>} */
const BAND_TONES = { outage: "bad", paused: "warn", closed: "violet" };
const FONT = "11px Inter, system-ui, sans-serif";
/** A limit that is further than this above the figures would flatten them, and is left off. */
const FURTHEST_LIMIT = 20;

/** @param {string} name */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * The points that have no neighbour, and so no line.
 * @param {import("uplot")} chart
 * @param {number} series
 */
function lonePoints(chart, series) {
  const has = (/** @type {number} */ at) => typeof chart.data[series][at] === "number";
  return Array.from(chart.data[series], (_, at) => at).filter((at) => has(at) && !has(at - 1) && !has(at + 1));
}

/**
 * @param {Frame} frame
 * @param {"figures" | "limits"} of
 */
export function peak({ lines, points }, of) {
  const isWanted = (/** @type {unknown} */ _, /** @type {number} */ at) => (lines[at].form === "limit") === (of === "limits");
  return Math.max(0, ...points.flatMap((point) => point.slice(1).filter(isWanted)).map(Number));
}

/**
 * Whether its limit is drawn.
 * @param {Frame} frame
 */
export function isInView(frame) {
  return peak(frame, "limits") <= Math.max(frame.leastTop, peak(frame, "figures")) * FURTHEST_LIMIT;
}

export class Plot {
  #tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
  #ended = new AbortController();
  #frame;
  #chart;

  /**
   * @param {HTMLElement} place
   * @param {Frame} frame Later ones must have the same lines.
   */
  constructor(place, frame) {
    this.#frame = frame;
    this.#chart = new uPlot(this.#options(place.clientWidth), [[], ...frame.lines.map(() => [])], place);
    this.#chart.over.append(this.#tip);
    const resizing = new ResizeObserver(([{ contentRect: { width, height } }]) => width > 0 && this.#chart.setSize({ width, height }));
    resizing.observe(place);
    const { signal } = this.#ended;
    signal.addEventListener("abort", () => resizing.disconnect());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#chart.redraw(), { signal });
  }

  /** @param {Frame} frame */
  show(frame) {
    this.#frame = frame;
    const [times, ...values] = [null, ...frame.lines].map((_, at) => frame.points.map((point) => point[at]));
    this.#chart.setData([/** @type {number[]} */ (times), ...values]);
  }

  destroy() {
    this.#ended.abort();
    this.#chart.destroy();
  }

  /**
   * @param {number} width
   * @returns {import("uplot").Options}
   */
  #options(width) {
    const { lines, format, when, leastTop, ticks } = this.#frame;
    const axis = { font: FONT, stroke: () => colour("quiet"), ticks: { show: false } };
    // Half of a label would otherwise hang over the right edge.
    const fits = (/** @type {import("uplot")} */ chart, /** @type {number} */ at) => chart.valToPos(at, "x") < chart.bbox.width / devicePixelRatio - 26;
    const top = () => 1.15 * Math.max(leastTop, peak(this.#frame, "figures"), isInView(this.#frame) ? peak(this.#frame, "limits") : 0);
    const splits = ticks && (() => this.#frame.ticks ?? []);
    return {
      width,
      height: 180,
      ms: 1,
      padding: [8, 0, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { size: 6 }, sync: { key: "overview" } },
      scales: { x: { range: () => [this.#frame.from, this.#frame.until] }, y: { range: () => [0, top()] } },
      axes: [
        { ...axis, size: 26, space: 84, splits, grid: { show: false }, values: (chart, times) => times.map((at) => (fits(chart, at) ? when(at) : "")) },
        { ...axis, size: 58, space: 32, grid: { stroke: () => colour("line"), width: 1 }, values: (_, values) => values.map((it) => (it ? format(it) : "0")) },
      ],
      series: [
        {},
        ...lines.map(({ tone, form }) => ({
          stroke: () => colour(tone),
          fill: form === "area" || form === "bars" ? () => colour(tone) + (form === "bars" ? "90" : "24") : undefined,
          paths: form === "bars" ? uPlot.paths.bars?.({ size: [0.7] }) : undefined,
          width: form === "limit" ? 1.25 : 1.75,
          dash: form === "limit" ? [5, 5] : undefined,
          points: { show: false, size: 4, fill: () => colour(tone), filter: form === "bars" ? undefined : lonePoints },
        })),
      ],
      hooks: { drawAxes: [(chart) => this.#drawBands(chart)], setCursor: [(chart) => this.#moveTip(chart)] },
    };
  }

  /** @param {import("uplot")} chart */
  #drawBands(chart) {
    const { ctx, bbox } = chart;
    ctx.save();
    ctx.font = `600 ${10 * devicePixelRatio}px Inter, system-ui, sans-serif`;
    [ctx.textAlign, ctx.textBaseline] = ["left", "top"];
    let labelledUpTo = 0;
    for (const { from, until, trouble } of this.#frame.bands) {
      const [left, right] = [from, until].map((at) => chart.valToPos(at, "x", true));
      const [tone, inset] = [colour(BAND_TONES[trouble]), 4 * devicePixelRatio];
      ctx.fillStyle = `${tone}24`;
      ctx.fillRect(left, bbox.top, Math.max(right - left, 2), bbox.height);
      ctx.fillStyle = tone;
      const end = left + inset + ctx.measureText(trouble).width;
      if (left >= labelledUpTo && end <= bbox.left + bbox.width) {
        ctx.fillText(trouble, left + inset / 2, bbox.top + inset / 2);
        labelledUpTo = end;
      }
    }
    ctx.restore();
  }

  /** @param {import("uplot")} chart */
  #moveTip({ cursor: { idx, left = -1 }, over }) {
    const { points, lines, format, when } = this.#frame;
    const point = points[idx ?? -1];
    this.#tip.hidden = !point || left < 0;
    if (!point) return;
    const values = lines.map(({ label }, at) => `${label}: ${format(point[at + 1])}`);
    this.#tip.textContent = [when(Number(point[0])), ...values].join("\n");
    const fitsOnTheRight = left + 12 + this.#tip.offsetWidth < over.clientWidth;
    this.#tip.style.left = `${fitsOnTheRight ? left + 12 : left - 12 - this.#tip.offsetWidth}px`;
  }
}
