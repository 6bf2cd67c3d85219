// The first view: four charts, and the busiest tenants.

import { get, minutes } from "./api.js";
import { Chart } from "./charts.js";
import { element, fill, noButtonIsPressed, table } from "./dom.js";
import { duration, number } from "./format.js";
import { tenantColumns } from "./tenant.js";

const BUSIEST = 5;
/** Across a longer gap, a line would be a guess. On AWS, the sweeper gives a sample each minute. */
const LONGEST_GAP_MS = { local: 10_000, deployed: 90_000 };

/** @type {import("./charts.js").Line} */
const LIMIT = { label: "limit", tone: "quiet", form: "limit" };

/** @returns {View} */
export function overviewView() {
  const backlog = new Chart("Backlog", [{ label: "in flight", tone: "accent", form: "area" }, LIMIT], number, 5);
  const running = new Chart("Running", [{ label: "running", tone: "info", form: "area" }, { ...LIMIT, label: "workers" }], number, 5);
  const rejections = new Chart(
    "Rejections",
    [
      { label: "admitted", tone: "quiet", form: "line" },
      { label: "would reject", tone: "warn", form: "area" },
      { label: "rejected", tone: "bad", form: "area" },
    ],
    (rate) => `${number(rate)}/s`,
    1,
  );
  const wait = new Chart(
    "Wait to start",
    [{ label: "median", tone: "violet", form: "area" }, { label: "longest", tone: "quiet", form: "line" }, { ...LIMIT, label: "expiry" }],
    duration,
    100,
  );
  const tenants = element("div", { class: "scroller" });
  const heading = element("div", { class: "heading" }, element("h2", {}, "Busiest tenants"), element("a", { href: "#tenants" }, "All tenants"));
  const charts = element("div", { class: "charts" }, ...[backlog, running, rejections, wait].map((it) => it.root));

  /** @param {Overview} overview */
  function draw({ from, now, samples, buckets, fleet, traffic, longest_wait_ms, is_local }) {
    const gap = is_local ? LONGEST_GAP_MS.local : LONGEST_GAP_MS.deployed;
    const span = { from, until: now, bands: bandsOf(samples, gap) };
    const [latest, total] = [samples.at(-1), traffic?.total];
    const during = `in the last ${duration(traffic && traffic.seconds * 1000)}`;
    backlog.show({
      ...span,
      points: [[from, null, samples[0]?.limit ?? null], ...withGaps(samples.map((it) => [it.at, it.backlog, it.limit]), gap)],
      figure: number(latest?.backlog),
      caption: `of ${number(fleet?.limit)}${fleet?.parked ? `, and ${number(fleet.parked)} parked` : ""}`,
      isAlarming: latest !== undefined && latest.backlog >= latest.limit,
    });
    const window = fleet?.activity.window;
    running.show({
      ...span,
      points: [[from, null, samples[0]?.workers ?? null], ...withGaps(samples.map((it) => [it.at, it.running, it.workers]), gap)],
      figure: number(latest?.running),
      caption: `of ${number(fleet?.workers)} workers${window ? `, slowed to ${window}` : ""}`,
      isAlarming: false,
    });
    rejections.show({
      ...span,
      points: buckets.map((it) => [it.at, ...[it.admitted, it.would_reject || null, it.rejected].map((count) => count && count / it.seconds)]),
      figure: number(total?.rejected),
      caption: total ? `${during}, and ${number(total.admitted)} admitted${total.would_reject ? `; ${number(total.would_reject)} only for the trial` : ""}` : "",
      isAlarming: Boolean(total?.rejected),
    });
    wait.show({
      ...span,
      points: buckets.map((it) => [it.at, it.median_wait_ms, it.longest_wait_ms, longest_wait_ms]),
      figure: duration(total?.median_wait_ms),
      caption: `${total?.longest_wait_ms == null ? "" : `median; longest ${duration(total.longest_wait_ms)}, and `}events expire at ${duration(longest_wait_ms)}`,
      isAlarming: (total?.longest_wait_ms ?? 0) > longest_wait_ms / 2,
    });
  }

  return {
    title: "Overview",
    root: element("div", { class: "stack-of" }, charts, element("section", { class: "card" }, heading, tenants)),
    hasSpan: true,
    async refresh(overview) {
      draw(overview);
      const { rows } = await get("tenants", { minutes: minutes(), sort: "admitted", descending: true, offset: 0, count: BUSIEST });
      await noButtonIsPressed();
      fill(tenants, table(tenantColumns(overview), rows, "No tenant has had an event in this time."));
    },
  };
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
  /** @type {import("./charts.js").Band[]} */
  const bands = [];
  for (const [place, { at, trouble }] of samples.entries()) {
    const [last, until] = [bands.at(-1), Math.min(samples[place + 1]?.at ?? at, at + longestGap)];
    if (trouble && last?.trouble === trouble && last.until === at) last.until = until;
    else if (trouble) bands.push({ from: at, until, trouble });
  }
  return bands;
}
