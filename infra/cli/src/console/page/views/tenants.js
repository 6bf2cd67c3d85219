// Every tenant, a page at a time.

import { h } from "preact";
import { useAnswer } from "../asking.js";
import { togglePause } from "../controls/actions.js";
import { editTenant } from "../controls/forms.js";
import { age, number, terms } from "../format.js";
import { ageOf, reading } from "../parts/freshness.js";
import { pager, table } from "../parts/table.js";
import { actions, badge, button, meter, note, picker, searchBox, stack, tenantLink } from "../parts/widgets.js";
import { choose, linkTo, minutes, oneOf, pageNumber } from "../place.js";

const PAGE = 50;
/** By the API's names. */
const SORTS = {
  pressure: "Pressure on the gate",
  tenant: "Tenant",
  state: "State",
  plan: "Plan",
  in_flight: "In flight",
  running: "Running",
  waiting: "Waiting",
  oldest: "Oldest wait",
  admitted: "Admitted",
  turned_away: "Turned away",
  dead_letters: "Dead letters",
};
const SORTS_BY_NAME = ["tenant", "plan"];

/**
 * The ways in which a delivery is turned away.
 * @type {[keyof Tally, Tone, string][]}
 */
export const TURNED_AWAY = [
  ["rejected", "bad", "rejected"],
  ["blocked", "violet", "blocked"],
  ["parked", "warn", "parked"],
  ["over_rate", "warn", "over rate"],
  ["over_budget", "warn", "over budget"],
  ["bot_loop", "warn", "in a bot loop"],
  ["would_reject", "warn", "only for the trial"],
];

/** @param {ViewProps} props */
export function Tenants({ query, overview, now }) {
  const sort = oneOf(query.sort, SORTS, "pressure");
  const orders = { descending: "Descending", ascending: "Ascending" };
  const order = /** @type {keyof orders} */ (oneOf(query.order, orders, SORTS_BY_NAME.includes(sort) ? "ascending" : "descending"));
  const asked = useAnswer("tenants", { search: query.search, sort, descending: order === "descending", page: pageNumber(query.page), size: PAGE, minutes: minutes(query) });
  const sorting = (/** @type {string} */ by) => ({
    order: by === sort ? order : undefined,
    choose: () => choose({ sort: by, order: by !== sort ? "" : order === "ascending" ? "descending" : "ascending", page: "" }),
  });
  const ifEmpty = "No tenant with work, recent events or a rule matches. To reach any other, type its whole id, such as slack:T123.";
  const listing = (/** @type {Tenants} */ found) =>
    overview && h("section", { class: "card" }, tenantTable(found, overview, { ifEmpty, sorting, question: asked.question }), pager(found.page, (page) => choose({ page })));
  return stack(
    h(
      "div",
      { class: "toolbar" },
      searchBox("Search by id, plan, customer or state", query.search, (search) => ({ search, page: "" })),
      picker("Sort by", SORTS, sort, (by) => ({ sort: by, order: "", page: "" })),
      picker("Order", orders, order, (chosen) => ({ order: chosen, page: "" })),
    ),
    reading("These tenants", asked, now, listing),
    note(ageOf("The dead letters", overview?.sources.dead_letters, now), ageOf("The plans that a search or a sort goes by", overview?.sources.plans, now)),
  );
}

/**
 * @param {Tenants} tenants
 * @param {Overview} overview
 * @param {{ ifEmpty: string, question?: string, sorting?: (by: string) => import("../parts/table.js").Column<TenantRow>["sorting"] }} options
 */
export function tenantTable({ page, plans }, overview, { sorting, ...rest }) {
  /** @type {[keyof SORTS, string, (row: TenantRow) => Child][]} */
  const figures = [
    ["tenant", "lead", (row) => tenantLink(row.tenant)],
    ["state", "", states],
    ["plan", "", (row) => planOf(row, plans)],
    ["in_flight", "number", (row) => inFlight(row, overview)],
    ["running", "number", (row) => number(row.activity.running)],
    ["waiting", "number", (row) => number(row.activity.waiting)],
    ["oldest", "number", (row) => age(row.activity.oldest_wait_ms)],
    ["admitted", "number from-logs", (row) => number(overview.traffic && row.recent.admitted)],
    ["turned_away", "number from-logs", (row) => turnedAway(row, overview)],
    ["dead_letters", "number", (row) => deadLetters(row, overview)],
  ];
  const columns = figures.map(([by, style, cell]) => ({ head: SORTS[by], style, cell, sorting: sorting?.(by) }));
  const buttons = { head: "Actions", style: "buttons", cell: (/** @type {TenantRow} */ row) => actions(...tenantButtons(row, overview, "small")) };
  return table({ columns: [...columns, buttons], rows: page.rows, keyOf: (row) => row.tenant, ...rest });
}

/** @param {TenantRow} row */
export function states({ blocked, paused, activity, recent, is_a_stranger }) {
  const marks = [
    blocked && badge("bad", "blocked"),
    paused && badge("warn", "paused"),
    activity.held && badge("bad", "held"),
    recent.over_rate > 0 && badge("warn", "over rate"),
    recent.over_budget > 0 && badge("warn", "over budget"),
    is_a_stranger && badge("quiet", "not heard from"),
  ];
  return marks.some(Boolean) ? marks : h("span", { class: "note" }, "normal");
}

/**
 * @param {TenantRow} row
 * @param {Plan[]} plans
 */
export function planOf(row, plans) {
  const plan = plans.find((it) => it.name === row.plan);
  return [row.plan, note(plan ? terms(plan) : "removed, so the default's terms hold")];
}

/**
 * @param {TenantRow} row
 * @param {Overview} overview
 */
export function inFlight({ in_flight: used, limit }, { fleet }) {
  const share = used / (limit ?? fleet?.limit ?? 1);
  return [number(used), limit !== null && h("span", { class: "note" }, ` of ${number(limit)}`), meter(share, share >= 0.75 ? "warn" : "accent")];
}

/**
 * @param {TenantRow} row
 * @param {Overview} overview
 */
export function turnedAway({ recent }, { traffic }) {
  const counts = TURNED_AWAY.map(([kind, tone, words]) => recent[kind] > 0 && h("p", { class: `toned ${tone}` }, `${number(recent[kind])} ${words}`));
  return counts.some(Boolean) ? counts : number(traffic && 0);
}

/**
 * @param {TenantRow} row
 * @param {Overview} overview
 */
export function deadLetters({ tenant, dead_letters: count }, { dead_letters: all }) {
  const text = number(all?.is_whole || count > 0 ? count : null) + (count > 0 && !all?.is_whole ? "+" : "");
  return count > 0 ? h("a", { href: linkTo("letters", { search: tenant }), "aria-label": `${text} dead letters of ${tenant}` }, text) : text;
}

/**
 * @param {TenantRow} row
 * @param {Overview} overview
 * @param {string} [style]
 */
export function tenantButtons(row, overview, style) {
  const verb = row.paused ? "Resume" : "Pause";
  return [
    button(verb, () => togglePause(row, overview), { style, name: `${verb} ${row.tenant}` }),
    button("Edit", () => editTenant(row.tenant), { style, name: `Edit ${row.tenant}` }),
  ];
}
