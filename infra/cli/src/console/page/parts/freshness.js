// Says how old a figure is, and when it cannot be trusted.

import { h } from "preact";
import { age, sentence } from "../format.js";
import { banner } from "./widgets.js";

/** Beyond twice the time between its reads. */
const GRACE_MS = 4000;
/** What is read at least this often is simply live. */
const LIVE_MS = 3000;

/**
 * Why what was read cannot be trusted, if it cannot.
 * @param {Freshness} freshness
 * @param {number} now By the console's clock.
 * @param {string} [failure] That of the page's last call for it.
 */
export function doubt({ read_at, error, every_ms }, now, failure) {
  const why = failure ?? (error && sentence(error));
  if (read_at === null) return why;
  const isOverdue = now - read_at > 2 * every_ms + GRACE_MS;
  return (why || isOverdue) && `They were read ${age(now - read_at)} ago. ${why ?? "An answer is overdue."}`;
}

/**
 * Nothing, for what is read all the time.
 * @param {string} what
 * @param {Freshness | undefined} freshness
 * @param {number} now
 * @param {number} [asOf] When the figures that it was made from were read.
 */
export function ageOf(what, freshness, now, asOf) {
  if (!freshness?.read_at) return "";
  const elapsed = now - Math.min(freshness.read_at, asOf ?? now);
  if (freshness.is_outdated) return `${what} are being read again. `;
  return freshness.every_ms > LIVE_MS || elapsed > LIVE_MS ? `${what} were read ${age(elapsed)} ago. ` : "";
}

/**
 * Draws an answer, and says so if it is late, has failed, or is still the answer to an earlier question.
 * @template Value
 * @param {string} what Such as "These tenants".
 * @param {Asked<Reading<Value>>} asked
 * @param {number} now
 * @param {(value: Value) => Child} draw
 */
export function reading(what, { answer, error, isForAnother }, now, draw) {
  const value = answer?.value;
  const why = answer && !isForAnother ? doubt(answer.freshness, now, error) : error;
  const old = value && ageOf(what, answer.freshness, now, /** @type {{ as_of?: number }} */ (value).as_of);
  return h(
    "div",
    { class: `stack-of ${why || isForAnother ? "is-stale" : ""}`, "aria-busy": isForAnother },
    // There is always a line here, so that the rows do not jump as it comes and goes.
    why ? banner("warn", value ? `${what} are stale.` : `${what} could not be read.`, why) : h("p", { class: `note age ${old ? "" : "is-live"}` }, isForAnother || !value ? "Reading…" : old || `${what} are live.`),
    value && draw(value),
  );
}
