// What is running, waiting and parked now.

import { h } from "preact";
import { useAnswer } from "../asking.js";
import { cancelEvent } from "../controls/actions.js";
import { age, sentence } from "../format.js";
import { ageOf, reading } from "../parts/freshness.js";
import { pager, table } from "../parts/table.js";
import { button, card, eventLink, note, searchBox, stack, tenantLink } from "../parts/widgets.js";
import { choose, pageNumber } from "../place.js";

const LISTS = /** @type {const} */ ({
  running: { title: "Running", until: "Out of time in", ifEmpty: "Nothing is running." },
  waiting: { title: "Waiting", until: "Expires in", ifEmpty: "Nothing is waiting." },
  parked: { title: "Parked", until: "", ifEmpty: "Nothing is parked." },
});

/** @param {ViewProps} props */
export function Work({ query, overview, now }) {
  const [running, waiting, parked] = [query.running, query.waiting, query.parked].map(pageNumber);
  const asked = useAnswer("work", { tenant: query.tenant, running, waiting, parked });

  /**
   * @param {keyof LISTS} name
   * @param {Page<WorkRow>} page
   * @param {string} [caveat]
   */
  function list(name, page, caveat) {
    const { title, until, ifEmpty } = LISTS[name];
    const rows = table({ columns: columns(until, now), rows: page.rows, keyOf: (it) => it.ticket, ifEmpty, question: asked.question });
    return card(title, note(caveat, "The longest first"), rows, pager(page, (to) => choose({ [name]: to })));
  }
  const draw = (/** @type {Work} */ work) => [
    list("running", work.running),
    list("waiting", work.waiting),
    Boolean(overview?.parked?.count) && list("parked", work.parked, ageOf("These", overview?.sources.parked, now)),
  ];
  return stack(
    h("div", { class: "toolbar" }, searchBox("A tenant's whole id", query.tenant, (tenant) => ({ tenant, running: "", waiting: "", parked: "" }))),
    reading("These events", asked, now, draw),
  );
}

/**
 * @param {string} until The heading for the time that is left, if there is one.
 * @param {number} now
 * @returns {import("../parts/table.js").Column<WorkRow>[]}
 */
function columns(until, now) {
  const left = { head: until, style: "number", cell: (/** @type {WorkRow} */ it) => it.until && age(it.until - now) };
  return [
    { head: "Event", style: "lead", cell: (it) => eventLink(it.event ?? it.ticket, it.kind ?? "not yet known") },
    { head: "Tenant", cell: (it) => tenantLink(it.tenant) },
    { head: "Person", style: "id", cell: (it) => it.person },
    { head: "For", style: "number", cell: (it) => age(now - it.since) },
    ...(until ? [left] : []),
    { head: "Waiting for", style: "long", cell: (it) => why(it, now) },
    { head: "Actions", style: "buttons", cell: cancelButton },
  ];
}

/**
 * A run whose app has been killed looks like any other, but for its lease running down.
 * @param {WorkRow} row
 * @param {number} now
 */
function why({ waiting_for, is_cancelled, lease_ends, attempt, last_error }, now) {
  const lease = lease_ends && `It is taken for lost in ${age(lease_ends - now)}, unless the app is heard from. `;
  return [is_cancelled ? "Its cancel to take effect." : sentence(waiting_for), note(lease, attempt > 1 && `Attempt ${attempt}. `, last_error && `Last error: ${last_error}`)];
}

/** @param {WorkRow} row */
function cancelButton({ event, ticket, tenant, person, is_cancelled, can_be_cancelled }) {
  const [label, whose] = [is_cancelled ? "Cancelled" : "Cancel", `from ${person ?? "no known person"}, of ${tenant ?? "a tenant that is not yet known"}`];
  return can_be_cancelled && button(label, () => cancelEvent(event ?? ticket, whose), { style: "small", name: `${label} the event ${whose}`, isOff: is_cancelled });
}
