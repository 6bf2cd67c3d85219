// One tenant: its row in a table, and its controls.

import { ask, change, choice, editedLimit, field, limitInput } from "./dialogs.js";
import { badge, button, element } from "./dom.js";
import { duration, number } from "./format.js";

/**
 * `sort` is the API's name for a column.
 * @param {Overview} overview
 * @returns {(import("./dom.js").Column<TenantRow> & { sort?: string })[]}
 */
export function tenantColumns(overview) {
  const recent = (/** @type {number} */ count) => number(overview.traffic ? count : null);
  return [
    { head: "Tenant", sort: "tenant", cell: (row) => button(row.tenant, () => edit(row, overview), { class: "plain link id", "data-key": `name ${row.tenant}` }) },
    { head: "State", sort: "state", cell: states },
    { head: "Plan", sort: "plan", style: "wide-only", cell: (row) => row.plan },
    { head: "In flight", sort: "in_flight", style: "number", cell: (row) => inFlight(row, overview) },
    { head: "Running", sort: "running", style: "number wide-only", cell: (row) => number(row.running) },
    { head: "Admitted", sort: "admitted", style: "number wide-only", cell: (row) => recent(row.admitted) },
    {
      head: "Rejected",
      sort: "rejected",
      style: "number",
      cell: (row) => [
        element("span", { class: row.rejected > 0 && "toned bad" }, recent(row.rejected)),
        row.would_reject > 0 && element("span", { class: "toned warn" }, ` (${number(row.would_reject)} would be)`),
      ],
    },
    { head: "Median wait", sort: "wait", style: "number wide-only", cell: (row) => duration(row.median_wait_ms) },
    { head: element("span", { class: "unseen" }, "Actions"), style: "number wide-only", cell: (row) => actions(row, overview) },
  ];
}

/** @param {TenantRow} row */
function states({ blocked, paused, held }) {
  const marks = [blocked && badge("bad", "blocked"), paused && badge("warn", "paused"), held && badge("bad", "held")];
  return marks.some(Boolean) ? marks : element("span", { class: "note" }, "normal");
}

/**
 * @param {TenantRow} row
 * @param {Overview} overview
 */
function inFlight({ in_flight: used, limit }, { fleet }) {
  const [share, bar] = [Math.min(1, (used ?? 0) / (limit ?? fleet?.limit ?? 1)), element("span")];
  bar.style.width = `${100 * share}%`;
  const meter = element("span", { class: `meter wide-only ${share >= 0.75 ? "warn" : "accent"}` }, bar);
  return [number(used), limit !== null && element("span", { class: "note" }, ` of ${number(limit)}`), meter];
}

/**
 * @param {TenantRow} row
 * @param {Overview} overview
 */
function actions(row, overview) {
  const { tenant, paused } = row;
  const action = (/** @type {string} */ key, /** @type {string} */ label, /** @type {() => unknown} */ act) =>
    button(label, act, { class: "small", "aria-label": `${label} ${tenant}`, "data-key": `${key} ${tenant}` });
  const [verb, done] = paused ? ["Resume", "resumed"] : ["Pause", "paused"];
  const effect = paused ? "Its work will be back within 5 seconds." : pauseEffect(overview);
  // Rows change places as the figures do, so a click can land on another tenant's button.
  const act = () => change(`${tenant} is ${done}.`, [{ change: "pause", tenant, to: !paused }]);
  const toggle = () => ask({ title: `${verb} ${tenant}?`, verb, act }, element("p", {}, effect));
  return [action("pause", verb, toggle), " ", action("edit", "Edit", () => edit(row, overview))];
}

/**
 * @param {TenantRow} row
 * @param {Overview} overview
 */
function edit(row, overview) {
  const [{ tenant }, { plans }] = [row, overview];
  const names = new Set([...plans.map((it) => it.name), row.plan]);
  const [plan, limit] = [choice([...names].map((name) => [name, name]), row.plan), limitInput(row.own_limit)];
  const [paused, blocked] = [row.paused, row.blocked].map((checked) => element("input", { type: "checkbox", checked }));
  const toggle = (/** @type {string} */ label, /** @type {HTMLElement} */ box, /** @type {string} */ note) =>
    element("label", { class: "field" }, element("span", { class: "actions" }, box, label), element("span", { class: "note" }, note));
  const act = () =>
    change(`${tenant} is saved.`, [
      plan.value !== row.plan && { change: "plan", tenant, to: plan.value },
      editedLimit(limit, { change: "tenant_limit", tenant }),
      paused.checked !== row.paused && { change: "pause", tenant, to: paused.checked },
      blocked.checked !== row.blocked && { change: "block", tenant, to: blocked.checked },
    ]);
  const leave = (/** @type {Event} */ event) => /** @type {Element} */ (event.target).closest("dialog")?.close();
  ask(
    { title: tenant, verb: "Save", act },
    field("Plan", plan, `${row.customer ? `Its customer is ${row.customer}. ` : ""}Plans are made with tidegate plan set.`),
    field("Limit", limit, "The most that it may have in flight. If this is empty, its plan and the settings decide."),
    toggle("Paused", paused, pauseEffect(overview)),
    toggle("Blocked", blocked, "Its work is cancelled, and its new events are discarded. They are not kept."),
    element("a", { href: `#events?tenant=${encodeURIComponent(tenant)}`, onclick: leave }, "Show its events"),
  );
}

/** @param {Overview} overview */
function pauseEffect({ longest_wait_ms }) {
  return `Its events wait, and are dead-lettered after ${duration(longest_wait_ms)}.`;
}
