// The apps behind the gate: each target's brakes, and the connectors.

import { h } from "preact";
import { age, counted, number } from "../format.js";
import { table } from "../parts/table.js";
import { badge, card, note, tenantLink } from "../parts/widgets.js";

/** @type {Record<Connector["state"], [Tone, string]>} */
const CONNECTOR_STATES = {
  connected: ["good", "connected"],
  app_down: ["bad", "its app refuses connections"],
  gone: ["warn", "not heard from"],
  stopped: ["quiet", "draining, or stopped"],
};

/** @param {Brake} brake */
export function brakeWords({ tenant, pool, state, words }) {
  const whom = [tenant && ["For ", tenantLink(tenant), ". "], pool === "express" && "For commands and clicks. "];
  return h("p", { key: `${tenant} ${pool}` }, badge(state === "recovering" ? "warn" : "bad", state), " ", whom, words);
}

/** @param {Fleet} fleet */
export function targets(fleet) {
  const brakes = (/** @type {Target} */ { brakes, tenants_brakes, tenants_braked }) => {
    const [all, unnamed] = [[...brakes, ...tenants_brakes], tenants_braked - tenants_brakes.length];
    return all.length === 0 ? note("No brake is on.") : [all.map(brakeWords), unnamed > 0 && note(`And ${counted(unnamed, "more brake")}, for other tenants.`)];
  };
  /** @type {import("../parts/table.js").Column<Target>[]} */
  const columns = [
    { head: "Target", style: "lead", cell: (it) => it.target },
    { head: "Running", style: "number", cell: (it) => number(it.running) },
    { head: "Waiting", style: "number", cell: (it) => number(it.waiting) },
    { head: "Brakes", style: "long most", cell: brakes },
  ];
  return card("Targets", null, table({ columns, rows: fleet.targets, keyOf: (it) => it.target, ifEmpty: "" }));
}

/**
 * Nothing, for a stack that uses none.
 * @param {Fleet} fleet
 */
export function connectors({ connectors, unserved }) {
  /** @type {import("../parts/table.js").Column<Connector>[]} */
  const columns = [
    { head: "Connector", style: "lead id", cell: (it) => it.name },
    { head: "State", cell: (it) => badge(...CONNECTOR_STATES[it.state]) },
    { head: "For", cell: (it) => it.platforms.join(", ") },
    { head: "Room left", style: "number", cell: (it) => `${number(it.room)} of ${number(it.concurrency)}` },
    { head: "Last seen", style: "number", cell: (it) => `${age(it.last_seen_ms)} ago` },
  ];
  const listing = table({ columns, rows: connectors, keyOf: (it) => it.name, ifEmpty: "No connector has called." });
  return connectors.length + unserved.length > 0 && card("Connectors", null, listing);
}
