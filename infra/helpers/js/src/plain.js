// For apps with no framework that the helper knows.

import { logFailure, RunCancelled } from "./errors.js";
import { apologize, isNotice } from "./notices.js";
import { GatedRun } from "./run.js";
import { Host } from "./shutdown.js";

/** @type {typeof import("../index.js").startGated} */
export const startGated = async (body, work, { onNotice, waitUntil, ...options } = {}) => {
  const run = GatedRun.of(body, new Host(options));
  if (run && !(await run.begin())) return 503;

  /** @returns {Promise<import("./run.js").Verdict>} */
  const handle = async () => {
    if (!isNotice(body)) await work();
    else if (onNotice) await onNotice(body);
    else return apologize(body, () => undefined);
    return "done";
  };
  const handled = run ? run.enter(handle) : handle();
  const logged = handled.catch((error) => (!run || run.isFailure(error)) && logFailure(error));
  const ended = run ? run.report(handled) : logged;
  waitUntil?.(ended);
  return 200;
};

/** @type {typeof import("../index.js").runGated} */
export const runGated = async (body, work, options) => {
  const run = GatedRun.of(body, new Host(options));
  // An offer stands only until the app answers, and by now it has.
  if (!run?.grant.callback) return work();
  if (!run.beginAnswered()) throw new RunCancelled("shutdown");
  const result = run.enter(work);
  await run.report(result.then(() => "done"));
  return result;
};
