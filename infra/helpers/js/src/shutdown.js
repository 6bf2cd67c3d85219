// What happens to the runs under way when the process, or one app in it, is told to stop.

import { underway } from "./run.js";

const DEFAULT_GRACE_SECONDS = 25;
/** No run lasts longer, and a timer that is set for weeks fires at once. */
const LONGEST_GRACE_SECONDS = 12 * 3600;

let isDraining = false;
let isWatchingSigterm = false;

/** An app that takes runs. A process can have several, and stop one alone. */
export class Host {
  #isStopped = false;

  /** @param {import("../index.js").ShutdownOptions} [options] */
  constructor({ graceSeconds = DEFAULT_GRACE_SECONDS } = {}) {
    this.graceSeconds = checkedGrace(graceSeconds);
    if (!isWatchingSigterm) process.prependListener("SIGTERM", onSigterm);
    isWatchingSigterm = true;
  }

  get isClosed() {
    return isDraining || this.#isStopped;
  }

  async stop() {
    this.#isStopped = true;
    await Promise.all([...underway].filter((run) => run.host === this).map((run) => run.shutDown()));
  }

  restart() {
    this.#isStopped = false;
  }
}

/** @type {typeof import("../index.js").drain} */
export const drain = async (options) => {
  const graceSeconds = options?.graceSeconds === undefined ? undefined : checkedGrace(options.graceSeconds);
  isDraining = true;
  await Promise.all([...underway].map((run) => run.shutDown(graceSeconds)));
};

/**
 * Node.js ends the process at SIGTERM only if nothing listens for it. So if this is the only
 * listener, it has to do that itself. If the app has one too, the exit is left to the app.
 */
async function onSigterm() {
  const isAlone = process.listenerCount("SIGTERM") - signalExitListeners() <= 1;
  // The app's listener may also end the process only if it finds itself alone.
  if (!isAlone) process.off("SIGTERM", onSigterm);
  process.on("exit", warnOfAnEarlyExit);
  await drain();
  process.off("exit", warnOfAnEarlyExit);
  if (!isAlone || !process.listeners("SIGTERM").includes(onSigterm)) return;
  process.off("SIGTERM", onSigterm);
  process.kill(process.pid, "SIGTERM");
}

function warnOfAnEarlyExit() {
  if (underway.size === 0) return;
  console.warn("tidegate: the process is exiting with runs under way. At SIGTERM, await drain() first");
}

/**
 * Many libraries bring in `signal-exit`, whose listeners stand for the default action: they end the
 * process if there are no others. Its versions 3 and 4 each keep a count of them.
 */
function signalExitListeners() {
  const version3 = Reflect.get(process, "__signal_exit_emitter__");
  const version4 = Reflect.get(globalThis, Symbol.for("signal-exit emitter"));
  return (version3?.count ?? 0) + (version4?.count ?? 0);
}

/** @param {number} seconds */
function checkedGrace(seconds) {
  if (typeof seconds !== "number" || !(seconds >= 0)) throw new RangeError("graceSeconds must be a number, 0 or more");
  return Math.min(seconds, LONGEST_GRACE_SECONDS);
}
