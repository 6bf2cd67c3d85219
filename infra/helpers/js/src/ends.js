// Which end is reported for work that failed or was cancelled.

import { nameOf, PermanentFailure, RetryLater } from "./errors.js";

const LONGEST_ERROR = 1000;

/**
 * @typedef {import("./lease.js").End} End
 * @typedef {import("./errors.js").RunCancelled} RunCancelled
 */

/**
 * @param {RunCancelled} cancellation
 * @param {End} [finished] The work's own end, if it returned and never heard of the cancellation.
 * Work that returns quietly because of one has not been done.
 * @returns {End}
 */
export function endOfCancelled(cancellation, finished) {
  // To hand finished work back would have it answer twice.
  if (cancellation.reason === "shutdown") return finished ?? handedBack(cancellation);
  // Its person has their answer, and is owed no apology.
  if (cancellation.reason === "over_budget" && finished) return finished;
  return endOfFailure(cancellation);
}

/**
 * @param {RunCancelled} cancellation
 * @returns {End}
 */
export const handedBack = (cancellation) => ({ verb: "handback", body: describe(cancellation) });

/**
 * @param {unknown} error
 * @returns {End}
 */
export function endOfFailure(error) {
  const body = describe(error);
  if (!(error instanceof RetryLater)) return { verb: error instanceof PermanentFailure ? "fail" : "retry", body };
  return { verb: "retry", body, headers: { "retry-after": String(Math.max(0, Math.ceil(error.seconds)) || 0) } };
}

/** @param {unknown} error */
function describe(error) {
  const message = error instanceof Error ? error.message : "the app threw what is not an Error";
  return `${nameOf(error)}: ${message}`.slice(0, LONGEST_ERROR);
}
