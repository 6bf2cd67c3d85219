// This month's spend against its budgets: the fleet's, and one tenant's.

import { h } from "preact";
import { useAnswer } from "../asking.js";
import { day, money, number } from "../format.js";
import { Chart } from "../parts/chart.js";
import { ageOf, reading } from "../parts/freshness.js";
import { table } from "../parts/table.js";
import { badge, card, eventLink, meter, note, stack, tenantLink } from "../parts/widgets.js";
import { linkTo } from "../place.js";

const DAY_MS = 86_400_000;
/** @type {Record<Budget["state"], Tone>} */
const TONES = { ok: "accent", low: "warn", gone: "bad" };

/** @typedef {import("../parts/table.js").Column<Spent>} Column */

/** @type {Column[]} */
const AMOUNTS = [
  { head: "Today", style: "number", cell: (it) => money(it.today) },
  { head: "This month", style: "number", cell: (it) => money(it.total) },
  { head: "Budget", style: "number", cell: budget },
];

/** @param {ViewProps} props */
export function Spend({ overview, now }) {
  /** @type {Column[]} */
  const columns = [{ head: "Tenant", style: "lead", cell: (it) => tenantLink(it.tenant) }, { head: "Customer", cell: (it) => it.name }, ...AMOUNTS];
  const ifEmpty = "No run has reported a cost this month. An app reports one with addCost, or in X-Tidegate-Cost.";
  return stack(
    reading("These costs", useAnswer("spend", {}), now, ({ days, customers }) => [...byDay("Spend by day", days, null), ranking("Customers", customers, columns, ifEmpty)]),
    note(
      "Budgets that are gone or low come first, and then the costliest. A customer is shown under whichever of its tenants spent last, whose page has its costliest people and events. ",
      ageOf("The plans that give the budgets", overview?.sources.plans, now),
    ),
  );
}

/** @param {TenantSpend} spend */
export function tenantSpend({ days, customer, people, events }) {
  /** @type {Column[]} */
  const ofPeople = [{ head: "Person", style: "lead", cell: (it) => it.name && personLink(it.name, it.tenant) }, ...AMOUNTS];
  /** @type {Column[]} */
  const ofEvents = [
    { head: "Event", style: "lead id", cell: (it) => (it.name ? eventLink(it.name, it.name.slice(it.name.indexOf("/") + 1)) : "Not recorded") },
    { head: "All of its runs", style: "number", cell: (it) => money(it.total) },
    { head: "Budget", style: "number", cell: budget },
  ];
  return [
    ...byDay(customer.name ? `Spend by day, for all of ${customer.name}'s tenants` : "Spend by day", days, customer.budget),
    ranking("Costliest people", people, ofPeople, "None has had a cost this month.", customer.tenant),
    ranking("Costliest events", events, ofEvents, "None has had a cost this month.", customer.tenant),
  ];
}

/**
 * @param {string} person
 * @param {string} tenant
 */
export function personLink(person, tenant) {
  return h("a", { class: "id", href: linkTo("events", { tenant, person }), draggable: false }, person);
}

/**
 * A daily budget is drawn against each day's bar, and a monthly one against the month's running total.
 * @param {string} title
 * @param {DaySpend[]} days
 * @param {Budget | null} allowed
 */
function byDay(title, days, allowed) {
  const past = days.filter((it) => it.spent !== null);
  const soFar = (/** @type {number} */ count) => past.slice(0, count).reduce((sum, it) => sum + Number(it.spent), 0);
  /** @type {[import("../parts/plot.js").Line, (day: DaySpend, at: number) => number | null][]} */
  const series = [[{ label: "each day", tone: "accent", form: "bars" }, (it) => it.spent]];
  if (allowed?.period === "month") series.push([{ label: "month so far", tone: "info", form: "line" }, (it, at) => (it.spent === null ? null : soFar(at + 1))]);
  if (allowed) series.push([{ label: "budget", tone: "quiet", form: "limit" }, () => allowed.limit]);
  const against = allowed ? `. Its budget is ${money(allowed.limit)} a ${allowed.period}${allowed.state === "ok" ? "" : `, and is ${allowed.state}`}` : "";
  const chart = h(Chart, {
    title,
    figure: money(soFar(past.length)),
    caption: `this month, and ${money(past.at(-1)?.spent)} today, in UTC${against}`,
    isAlarming: allowed?.state === "gone",
    lines: series.map(([line]) => line),
    points: days.map((it, at) => [it.start, ...series.map(([, value]) => value(it, at))]),
    from: days[0].start - DAY_MS / 2,
    until: days[0].start + (days.length - 0.5) * DAY_MS,
    ticks: days.filter((_, at) => at % 7 === 0).map((it) => it.start),
    bands: [],
    format: money,
    when: (time) => day(time + DAY_MS / 2),
    leastTop: 0.1,
  });
  const amounts = h("ul", { class: "days" }, past.map((it) => h("li", null, `${day(it.start)}: ${money(it.spent)}`)));
  return [chart, h("details", null, h("summary", null, "Each day's figure"), amounts)];
}

/**
 * @param {string} title
 * @param {Ranking} ranking
 * @param {Column[]} columns
 * @param {string} ifEmpty
 * @param {string} [tenant] Whose they are, if not the fleet's.
 */
function ranking(title, { first, count }, columns, ifEmpty, tenant) {
  const extent = count > first.length && note(`The first ${number(first.length)} of ${number(count)}`);
  return card(title, extent, table({ columns, rows: first, keyOf: (it) => it.name ?? it.tenant, ifEmpty, question: tenant }));
}

/** @param {Spent} spent */
function budget({ budget }) {
  if (!budget) return h("span", { class: "note" }, "none");
  const { spent, limit, period, state } = budget;
  return [state !== "ok" && badge(TONES[state], state), ` ${money(spent)} of ${money(limit)}${period ? ` a ${period}` : ""}`, meter(spent / limit, TONES[state])];
}
