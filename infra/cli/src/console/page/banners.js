// What is amiss with the figures or with the stack. These head every view.

import { h } from "preact";
import { askAgain } from "./api.js";
import { isAsleep } from "./asking.js";
import { openTheGate, resumeAll } from "./controls/actions.js";
import { age, counted, named, number, sentence } from "./format.js";
import { doubt } from "./parts/freshness.js";
import { button } from "./parts/widgets.js";
import { linkTo } from "./place.js";

/** @typedef {[tone: Tone, lead: string, text: string, action?: Child]} Banner */

/** @type {Record<string, string>} */
const LESSER_SOURCES = {
  logs: "The figures from the logs",
  dead_letters: "The dead letters",
  parked: "The parked events",
  plans: "The tenants' plans",
  stack: "The stack's settings",
};

/**
 * Why nothing on the page can be trusted, if it cannot.
 * @param {Asked<Overview>} asked
 * @param {number} now
 * @returns {Banner | undefined}
 */
export function staleness({ answer, error }, now) {
  const lead = answer?.fleet ? "These figures are stale." : "There are no figures.";
  if (isAsleep()) return ["warn", lead, "Reading stopped after half an hour with no one here.", button("Wake up", askAgain, { style: "small" })];
  // A local stack that does not answer has ended, and its tables with it.
  const lost = answer?.is_local && answer.sources.stack.error ? sentence(answer.sources.stack.error) : undefined;
  const why = answer ? doubt(answer.sources.counters, now, error ?? lost) : error;
  return why ? ["warn", lead, why] : undefined;
}

/**
 * @param {Overview} overview
 * @param {number} now
 * @returns {Banner[]}
 */
export function lesserDoubts({ sources, traffic, fleet }, now) {
  /** @type {(Banner | false)[]} */
  const all = Object.entries(sources).map(([name, freshness]) => {
    const why = name in LESSER_SOURCES && doubt(freshness, now);
    return why ? ["warn", `${LESSER_SOURCES[name]} ${freshness.read_at ? "are stale" : "could not be read"}.`, why] : false;
  });
  const unknown = fleet?.of_unknown_tenants ?? 0;
  all.push(unknown > 0 && ["warn", "Some tenants' and targets' figures are too low.", `It is not yet known whose ${number(unknown)} of the events in flight are, since their tenants have no counters.`]);
  all.push(traffic?.complete === false && ["warn", "Some events are left out.", "They came faster than the logs could be read, so the counts are too low."]);
  return all.filter((it) => it !== false);
}

/**
 * @param {Overview} overview
 * @returns {Banner[]}
 */
export function troubles({ fleet, traffic, over_budget }) {
  if (!fleet) return [];
  const { paused_tenants: paused, blocked_tenants: blocked, oldest_expires_in_ms: left } = fleet;
  const expiry = left === null ? "" : ` The oldest event expires into the dead letters in ${age(left)}.`;
  const discarded = traffic ? ` That was ${counted(traffic.blocked, "event")} in the last ${age(traffic.seconds * 1000)}.` : "";
  /** @type {(Banner | false)[]} */
  const all = [
    ...fleet.targets.map(targetsTrouble),
    ...fleet.unserved.map((it) => /** @type {Banner} */ (["bad", `No connector can take ${it}'s runs.`, "Its events wait until tidegate connect runs beside an app that is up."])),
    fleet.paused && ["warn", "Every run is paused.", `Events are still admitted.${expiry}`, button("Resume", resumeAll, { style: "small" })],
    paused.count > 0 && ["warn", "Runs are paused", `for ${named(paused)}.`, listing("paused")],
    blocked.count > 0 && ["violet", "Events are discarded", `for ${named(blocked)}, which ${blocked.count === 1 ? "is" : "are"} blocked.${discarded}`, listing("blocked")],
    over_budget.count > 0 && ["warn", "Events have been over a budget", `for ${named(over_budget)}. They are kept as dead letters.`, listing("over budget")],
    fleet.admission === "closed" && ["violet", "The gate is closed.", "New deliveries are answered busy, or parked.", button("Open it", openTheGate, { style: "small" })],
    fleet.admission === "observe" && ["info", "This is a trial.", `No limit refuses anything, and ${number(fleet.excess)} are in flight past the limits.`],
    fleet.dispatch === "sync" && ["info", "Dispatch is sync.", "Nothing is queued, so the limits are not in use."],
  ];
  return all.filter((it) => it !== false);
}

/**
 * @param {Target} target
 * @returns {Banner | false}
 */
function targetsTrouble({ target, brakes, held_tenants: held }) {
  const brake = brakes.find((it) => it.held_ms !== null);
  if (brake) return ["bad", `The ${target} app is ${brake.state === "refusing" ? "down" : "failing"}.`, brake.words];
  return held.count > 0 && ["bad", `The ${target} app is failing`, `for ${named(held)}, whose work is held back.`, listing("held")];
}

/** @param {string} state */
function listing(state) {
  return h("a", { href: linkTo("tenants", { search: state }), "aria-label": `Show them: the ${state} tenants` }, "Show them");
}
