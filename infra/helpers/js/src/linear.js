import { RetryLater } from "./errors.js";
import { allDone, GatedRun } from "./run.js";

/** @typedef {(payload: object) => unknown} Listener */

/**
 * Linear's handler checks the signature, calls every listener at once, and answers when they have
 * all returned. Behind a gate they are made to return at once, and go on in the background.
 *
 * @param {any} handler
 * @param {import("../index.js").BackgroundOptions} [options]
 */
export function gateLinear(handler, { waitUntil } = {}) {
  const { on, off, removeAllListeners } = handler;
  /** @type {WeakMap<object, { run: GatedRun, tasks: Promise<unknown>[] }>} */
  const byPayload = new WeakMap();
  /** @type {WeakMap<Listener, Listener>} */
  const wrappers = new WeakMap();

  /** @param {object} payload */
  const open = (payload) => {
    const run = byPayload.has(payload) ? undefined : GatedRun.of(payload);
    if (run) {
      /** @type {Promise<unknown>[]} */
      const tasks = [];
      byPayload.set(payload, { run, tasks });
      // By the next tick, every listener has been called.
      const reported = run.report(Promise.resolve(tasks).then(allDone));
      waitUntil?.(reported);
    }
    return byPayload.get(payload);
  };

  /** @type {(listener: Listener) => Listener} */
  const inBackground = (listener) => (payload) => {
    const gated = open(payload);
    if (!gated) return listener(payload);
    const task = gated.run.enter(() => listener(payload));
    gated.tasks.push(task);
    task.catch((error) => {
      if (!gated.run.signal.aborted && !(error instanceof RetryLater)) console.error(error);
    });
    return undefined;
  };

  handler.on = (/** @type {string} */ type, /** @type {Listener} */ listener) => {
    if (!wrappers.has(listener)) wrappers.set(listener, inBackground(listener));
    on(type, wrappers.get(listener));
  };
  handler.off = (/** @type {string} */ type, /** @type {Listener} */ listener) => off(type, wrappers.get(listener));
  handler.removeAllListeners = (/** @type {string | undefined} */ type) => {
    removeAllListeners(type);
    if (!type || type === "*") on("*", open);
  };
  // So that an event with no listener is reported too.
  on("*", open);
  return handler;
}
