// The first view: four charts, the tenants that press hardest on the gate, and the apps behind it.

import { h } from "preact";
import { useAnswer } from "../asking.js";
import { age, duration, number, time } from "../format.js";
import { Chart } from "../parts/chart.js";
import { reading } from "../parts/freshness.js";
import { card, stack } from "../parts/widgets.js";
import { linkTo, minutes } from "../place.js";
import { connectors, targets } from "./apps.js";
import { TURNED_AWAY, tenantTable } from "./tenants.js";

const BUSIEST = 5;
/** Across a longer gap, a line would be a guess. On AWS, the sweeper gives a sample each minute. */
const LONGEST_GAP_MS = { local: 10_000, deployed: 90_000 };

/** @type {import("../parts/plot.js").Line} */
const LIMIT = { label: "limit", tone: "quiet", form: "limit" };

/** @param {ViewProps} props */
export function Overview({ query, overview, now }) {
  const asked = useAnswer("tenants", { minutes: minutes(query), sort: "pressure", descending: true, page: 1, size: BUSIEST });
  if (!overview) return null;
  const all = h("a", { href: linkTo("tenants") }, "All tenants");
  return stack(
    h("div", { class: "charts" }, charts(overview)),
    reading("These tenants", asked, now, (found) => card("Busiest tenants", all, tenantTable(found, overview, { ifEmpty: "No tenant has work, or has had an event in this time." }))),
    overview.fleet && targets(overview.fleet),
    overview.fleet && connectors(overview.fleet),
  );
}

/** @param {Overview} overview */
function charts({ from, now, samples, buckets, fleet, parked, traffic, longest_wait_ms, is_local, sources }) {
  const gap = Math.max(is_local ? LONGEST_GAP_MS.local : LONGEST_GAP_MS.deployed, 2 * sources.counters.every_ms);
  const common = { from, until: now, bands: bandsOf(samples, gap), when: time, format: number, leastTop: 5 };
  /** @param {(sample: Sample) => (number | null)[]} figureAndLimit */
  const points = (figureAndLimit) => [
    ...samples.slice(0, 1).map((it) => [from, null, figureAndLimit(it)[1]]),
    ...withGaps(samples.map((it) => [it.at, ...figureAndLimit(it)]), gap),
  ];
  const oldest = fleet?.activity.oldest_wait_ms;
  const kinds = TURNED_AWAY.filter(([kind]) => kind !== "rejected");
  const others = traffic && [`${number(traffic.admitted)} admitted`, ...kinds.map(([kind, , words]) => traffic[kind] > 0 && `${number(traffic[kind])} ${words}`)];
  return [
    h(Chart, {
      ...common,
      title: "Backlog",
      lines: [{ label: "in flight", tone: "accent", form: "area" }, LIMIT],
      points: points((it) => [it.backlog, it.limit]),
      figure: number(fleet?.backlog),
      caption: `of ${number(fleet?.limit)}${parked?.count ? `, and ${number(parked.count)}${parked.is_whole ? "" : " or more"} parked` : ""}`,
      isAlarming: fleet !== null && fleet.backlog >= fleet.limit,
    }),
    h(Chart, {
      ...common,
      title: "Running",
      lines: [{ label: "running", tone: "info", form: "area" }, { ...LIMIT, label: "workers" }],
      points: points((it) => [it.running, it.workers]),
      figure: number(fleet?.activity.running),
      caption: `of ${number(fleet?.workers)} workers`,
    }),
    h(Chart, {
      ...common,
      title: "Waiting",
      lines: [{ label: "oldest wait", tone: "violet", form: "area" }, { ...LIMIT, label: "expiry" }],
      points: points((it) => [it.oldest_wait_ms, longest_wait_ms]),
      format: duration,
      leastTop: 5000,
      figure: number(fleet?.activity.waiting),
      caption: `waiting${typeof oldest === "number" ? `, the oldest for ${age(oldest)}` : ""}; events expire at ${duration(longest_wait_ms)}`,
      isAlarming: (oldest ?? 0) > longest_wait_ms / 2,
    }),
    h(Chart, {
      ...common,
      title: "Rejections",
      style: "from-logs",
      lines: [
        { label: "admitted", tone: "quiet", form: "line" },
        { label: "otherwise turned away", tone: "warn", form: "area" },
        { label: "rejected", tone: "bad", form: "area" },
      ],
      points: buckets.map((it) => [it.at, ...[it.admitted, kinds.reduce((sum, [kind]) => sum + it[kind], 0) || null, it.rejected].map((count) => count && count / it.seconds)]),
      format: (rate) => `${number(rate)}/s`,
      leastTop: 1,
      figure: number(traffic?.rejected),
      caption: traffic && others ? `in the last ${duration(traffic.seconds * 1000)} of the logs; ${others.filter(Boolean).join(", ")}` : "",
      isAlarming: Boolean(traffic?.rejected),
    }),
  ];
}

/**
 * @param {(number | null)[][]} points
 * @param {number} longest
 */
function withGaps(points, longest) {
  return points.flatMap((point, at) => {
    const isAfterAGap = at > 0 && Number(point[0]) - Number(points[at - 1][0]) > longest;
    return isAfterAGap ? [point.map((value, place) => (place === 0 ? Number(value) - 1 : null)), point] : [point];
  });
}

/**
 * @param {Sample[]} samples
 * @param {number} longestGap
 */
function bandsOf(samples, longestGap) {
  /** @type {import("../parts/plot.js").Band[]} */
  const bands = [];
  for (const [place, { at, trouble }] of samples.entries()) {
    const [last, until] = [bands.at(-1), Math.min(samples[place + 1]?.at ?? at, at + longestGap)];
    if (trouble && last?.trouble === trouble && last.until === at) last.until = until;
    else if (trouble) bands.push({ from: at, until, trouble });
  }
  return bands;
}
