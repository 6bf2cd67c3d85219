import { setTimeout as sleep } from "node:timers/promises";
import { allDone, GatedRun, parseJson } from "./run.js";

const FIRST_LOCK_WAIT_MS = 500;
const LONGEST_LOCK_WAIT_MS = 5000;

/** @typedef {{ response: Response, tasks: Promise<unknown>[] }} Delivery */

/**
 * Chat SDK checks the signature, answers, and gives its work to `waitUntil`.
 *
 * @param {(request: Request, options?: object) => Promise<Response>} webhook
 */
export function gateChat(webhook) {
  /**
   * @param {Request} request
   * @param {import("../index.js").BackgroundOptions} [options]
   */
  return async (request, options) => {
    const body = await request.clone().arrayBuffer();
    const run = GatedRun.of(payloadOf(new TextDecoder().decode(body)));
    if (!run) return webhook(request, options);

    const deliver = async (/** @type {boolean} */ isRepeat) => {
      /** @type {Promise<unknown>[]} */
      const tasks = [];
      const gated = {
        ...options,
        ...(isRepeat && { deduplicate: false }),
        propagateHandlerErrors: true,
        waitUntil: (/** @type {Promise<unknown>} */ task) => {
          tasks.push(task);
          task.catch(() => {}); // Chat SDK has logged it.
        },
      };
      const copy = new Request(request.url, { method: request.method, headers: request.headers, body });
      return { response: await run.enter(() => webhook(copy, gated)), tasks };
    };
    const first = await deliver(run.mayBeRepeat);
    // Only now is the callback URL known to be the gate's.
    if (first.response.ok) {
      const reported = run.report(outwaitLocks(first, () => deliver(true), run.signal));
      options?.waitUntil?.(reported);
    }
    return first.response;
  };
}

/**
 * Chat SDK refuses a message whose thread is busy, and takes a whole direct-message channel for one
 * thread. To report that as a failure would spend the message's attempts on another's run.
 *
 * @param {Delivery} delivery
 * @param {() => Promise<Delivery>} deliverAgain
 * @param {AbortSignal} signal
 */
async function outwaitLocks(delivery, deliverAgain, signal) {
  for (let wait = FIRST_LOCK_WAIT_MS; ; wait = Math.min(2 * wait, LONGEST_LOCK_WAIT_MS)) {
    try {
      return await allDone(delivery.tasks);
    } catch (error) {
      if (!(error instanceof Error && error.name === "LockError")) throw error;
      await sleep(wait, undefined, { signal });
      delivery = await deliverAgain();
      // Its signature lasts five minutes.
      if (!delivery.response.ok) throw error;
    }
  }
}

/** @param {string} body */
function payloadOf(body) {
  if (body.trimStart().startsWith("{")) return parseJson(body);
  const form = Object.fromEntries(new URLSearchParams(body));
  return form.payload ? parseJson(form.payload) : form;
}
