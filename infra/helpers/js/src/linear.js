import { AsyncLocalStorage } from "node:async_hooks";
import { logFailure, RunRefused } from "./errors.js";
import { apologize, hasApology, LINEAR_NOTICE } from "./notices.js";
import { allDone, GatedRun } from "./run.js";
import { Host } from "./shutdown.js";

/** @typedef {(payload: any) => unknown} Listener */

/** @type {AsyncLocalStorage<() => void>} Makes the answer to the current request a 503. */
const refusals = new AsyncLocalStorage();

/**
 * Linear's handler checks the signature, calls every listener at once, and answers when they have
 * all returned. Behind a gate they return when the run is confirmed, and work in the background.
 *
 * @param {any} handler
 * @param {import("../index.js").LinearOptions} [options]
 */
export function gateLinear(handler, { clientFor, waitUntil, ...options } = {}) {
  const host = new Host(options);
  /** @type {{ type: string, listener: Listener }[]} The app's. Linear's handler has only `receive`. */
  let entries = [];
  const listenersFor = (/** @type {string} */ type) =>
    entries.filter((entry) => entry.type === type).map((entry) => entry.listener);

  /** @param {any} payload */
  const receive = async (payload) => {
    const listeners = [...listenersFor(payload.type), ...listenersFor("*")];
    const callListeners = () => listeners.map(async (listener) => listener(payload));
    const run = GatedRun.of(payload, host);
    if (!run) return void (await Promise.all(callListeners()));
    if (!(await run.begin())) return refuse(run);

    const work = run.enter(async () => {
      // A listener for "*", such as one that logs, would tell nobody.
      if (hasApology(payload) && listenersFor(LINEAR_NOTICE).length === 0) {
        return apologize(payload, () => clientFor?.(payload.organizationId));
      }
      await allDone(callListeners());
      return listeners.length > 0 ? "done" : "unhandled";
    });
    work.catch((error) => run.isFailure(error) && logFailure(error));
    const reported = run.report(work);
    waitUntil?.(reported);
  };
  handler.on("*", receive);

  const methods = {
    on(/** @type {string} */ type, /** @type {Listener} */ listener) {
      entries.push({ type, listener });
    },
    off(/** @type {string} */ type, /** @type {Listener} */ listener) {
      const first = entries.find((entry) => entry.type === type && entry.listener === listener);
      entries = entries.filter((entry) => entry !== first);
    },
    removeAllListeners(/** @type {string | undefined} */ type) {
      entries = entries.filter((entry) => type && entry.type !== type);
    },
  };
  Object.assign(handler, methods);
  return Object.assign(ableToRefuse(handler), methods);
}

/**
 * Linear's handler can answer only 200 or 500 to a request that it has verified.
 *
 * @param {(request: unknown, response?: unknown) => Promise<Response | void>} handler
 */
function ableToRefuse(handler) {
  /**
   * @param {unknown} request
   * @param {import("node:http").ServerResponse} [response] A host of the Fetch API has none.
   */
  return async (request, response) => {
    let isRefused = false;
    const refuse = () => {
      isRefused = true;
      response?.writeHead?.(503);
    };
    const answer = await refusals.run(refuse, () => handler(request, response));
    return isRefused && answer ? new Response(null, { status: 503 }) : answer;
  };
}

/** @param {GatedRun} run */
async function refuse(run) {
  const answer503 = refusals.getStore();
  if (answer503) return answer503();
  // The app serves the handler that it passed in, and not the one that it got back.
  await run.putOff();
  throw new RunRefused();
}
