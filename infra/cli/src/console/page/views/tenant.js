// One tenant: how it stands, who in it has work, and what it has spent.

import { h } from "preact";
import { useAnswer } from "../asking.js";
import { toggleBlock } from "../controls/actions.js";
import { age, number } from "../format.js";
import { reading } from "../parts/freshness.js";
import { table } from "../parts/table.js";
import { actions, button, card, factList, note, stack } from "../parts/widgets.js";
import { linkTo, minutes } from "../place.js";
import { brakeWords } from "./apps.js";
import { personLink, tenantSpend } from "./spend.js";
import { deadLetters, inFlight, planOf, states, tenantButtons, turnedAway } from "./tenants.js";

/** @param {ViewProps} props */
export function Tenant({ query, overview, now }) {
  const asked = useAnswer("tenant", { tenant: query.id, minutes: minutes(query) });
  const spend = useAnswer("tenant/spend", { tenant: query.id });
  return stack(
    overview && reading("Its figures", asked, now, (found) => [standing(found, overview), people(found)]),
    reading("Its costs", spend, now, tenantSpend),
  );
}

/**
 * @param {TenantInFull} tenant
 * @param {Overview} overview
 */
function standing({ row, plans, brakes }, overview) {
  const { tenant, activity } = row;
  const block = button(row.blocked ? "Unblock" : "Block", () => toggleBlock(row));
  const oldest = activity.oldest_wait_ms === null ? "" : `, the oldest for ${age(activity.oldest_wait_ms)}`;
  const facts = factList([
    ["State", states(row)],
    ["Plan", planOf(row, plans)],
    ["Customer", row.customer],
    ["In flight", inFlight(row, overview)],
    ["Running", number(activity.running)],
    ["Waiting", number(activity.waiting) + oldest],
    ["Admitted", number(overview.traffic && row.recent.admitted)],
    ["Turned away", turnedAway(row, overview)],
    ["Dead letters", deadLetters(row, overview)],
    ["Brakes", brakes.length > 0 && brakes.map(brakeWords)],
  ]);
  const links = actions(h("a", { href: linkTo("work", { tenant }) }, "Show its work"), h("a", { href: linkTo("events", { tenant }) }, "Show its events"));
  return card(tenant, actions(...tenantButtons(row, overview), block), facts, h("div", { class: "footer" }, links));
}

/** @param {TenantInFull} tenant */
function people({ row, people, people_in_all }) {
  /** @type {import("../parts/table.js").Column<Person>[]} */
  const columns = [
    { head: "Person", style: "lead", cell: (it) => (it.person ? personLink(it.person, it.tenant) : "Not yet known") },
    { head: "Running", style: "number", cell: (it) => number(it.running) },
    { head: "Waiting", style: "number", cell: (it) => number(it.in_flight - it.running) },
  ];
  return card("Its busiest people", people_in_all > people.length && note(`The first ${people.length} of ${number(people_in_all)}`), table({ columns, rows: people, keyOf: (it) => String(it.person), ifEmpty: "None of its people has anything in flight.", question: row.tenant }));
}
