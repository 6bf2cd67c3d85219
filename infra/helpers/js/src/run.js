import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { PermanentFailure, RetryLater, RunCancelled } from "./errors.js";
import { post } from "./post.js";

const HEARTBEATS_IN_A_LEASE = 3;
/** The rest of the lease is for the work to wind down in. */
const USABLE_SHARE = 0.9;
const LONGEST_ERROR = 1000;

/**
 * The body's `tidegate` member.
 *
 * @typedef {object} Grant
 * @property {string} callback
 * @property {number} lease_seconds
 * @property {number} timeout_seconds
 * @property {boolean} is_retry
 * @property {boolean} is_stop
 * @property {string | null} conversation
 * @property {unknown[]} [burst]
 */

/** @type {AsyncLocalStorage<GatedRun>} */
const current = new AsyncLocalStorage();

/** @type {Set<GatedRun>} */
const underway = new Set();

/** @type {typeof import("../index.js").currentRun} */
export const currentRun = () => {
  const run = current.getStore();
  return { signal: run?.signal ?? new AbortController().signal, burst: run?.burst ?? [] };
};

/** @type {typeof import("../index.js").runGated} */
export const runGated = async (body, work) => {
  const run = GatedRun.of(body);
  if (!run) return work();
  const result = run.enter(work);
  await run.report(result.then(() => "done"));
  return result;
};

/**
 * Waits for every task, and any that they add, and then fails as the first did.
 *
 * @param {Promise<unknown>[]} tasks
 * @returns {Promise<"done">}
 */
export async function allDone(tasks) {
  for (const task of tasks) await Promise.allSettled([task]);
  await Promise.all(tasks);
  return "done";
}

/** Until `report` is called it does nothing, so it can be made before a signature is checked. */
export class GatedRun {
  #grant;
  #receivedAt = performance.now();
  #cancellation = new AbortController();
  /** Aborted to bring the next heartbeat forward. */
  #rest = new AbortController();
  #isWorking = true;

  /** @param {Grant} grant */
  constructor(grant) {
    this.#grant = grant;
  }

  /**
   * Undefined if no gate is waiting to hear about this body, or the caller is already part of its
   * run, as in an app that has been wrapped twice.
   *
   * @param {any} body
   */
  static of(body) {
    const grant = typeof body?.tidegate === "string" ? parseJson(body.tidegate) : body?.tidegate;
    const outer = current.getStore();
    const isNew = typeof grant?.callback === "string" && grant.callback !== (outer && outer.#grant.callback);
    return isNew ? new GatedRun(grant) : undefined;
  }

  get signal() {
    return this.#cancellation.signal;
  }

  get burst() {
    return this.#grant.burst ?? [];
  }

  /** The body of a burst that failed can be the next one's too. */
  get mayBeRepeat() {
    return this.#grant.is_retry || this.burst.length > 0;
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} work
   * @returns {Promise<T>}
   */
  enter(work) {
    return current.run(this, async () => work());
  }

  /**
   * Sends heartbeats until `work` settles, and then its end. It never rejects.
   *
   * @param {Promise<"done" | "unhandled">} work
   */
  async report(work) {
    if (this.#grant.is_stop) this.#alertItsConversation();
    underway.add(this);
    const timeout = this.#cancelAt(this.#receivedAt + this.#grant.timeout_seconds * 1000, "timed_out");
    const heartbeats = this.#keepAlive();
    const [result] = await Promise.allSettled([work]);
    // Work that returns quietly on a cancellation has not been done.
    const [verb, content] = endOf(this.signal.aborted ? { status: "rejected", reason: this.signal.reason } : result);
    clearTimeout(timeout);
    underway.delete(this);
    this.#isWorking = false;
    this.#rest.abort();
    // A heartbeat that arrived last would put off the gate's acting on the end.
    await heartbeats;
    await this.#post(verb, content, this.#grant.lease_seconds * 1000);
  }

  /** So that the runs which a stop ends hear of it now, and not at their next heartbeats. */
  #alertItsConversation() {
    for (const run of underway) {
      if (run.#grant.conversation === this.#grant.conversation) run.#rest.abort();
    }
  }

  /** A lease counts from when its request was sent, so it ends here before it does at the gate. */
  async #keepAlive() {
    const lease = this.#grant.lease_seconds * 1000;
    /** @type {number | undefined} */
    let renewedAt = this.#receivedAt;
    while (renewedAt !== undefined) {
      const lapsesAt = renewedAt + lease * USABLE_SHARE;
      const lapse = this.#cancelAt(lapsesAt, "lease_lost");
      const due = renewedAt + lease / HEARTBEATS_IN_A_LEASE - performance.now();
      await sleep(Math.max(0, due), undefined, { signal: this.#rest.signal }).catch(() => {});
      this.#rest = new AbortController();
      renewedAt = await this.#renew(lapsesAt);
      clearTimeout(lapse);
      if (!this.#isWorking) return;
    }
  }

  /**
   * Gives the time from which the new lease counts, if there is one.
   *
   * @param {number} lapsesAt
   */
  async #renew(lapsesAt) {
    const answer = await this.#post("alive", {}, lapsesAt - performance.now(), () => this.#isWorking);
    if (answer?.status !== 200) this.#cancel(answer?.text ?? "lease_lost");
    // A stopped run holds its place until its work has really ended.
    return answer?.status === 200 || answer?.text === "stopped" ? answer.sentAt : undefined;
  }

  /**
   * @param {string} verb
   * @param {import("./post.js").Content} content
   * @param {number} withinMs
   * @param {() => boolean} [isNeeded]
   */
  #post(verb, content, withinMs, isNeeded) {
    const isFinal = (/** @type {number} */ status) => status === 200 || status === 410;
    const policy = { what: `"${verb}" to the gate`, withinMs, isFinal, isNeeded };
    return post(`${this.#grant.callback}/${verb}`, content, policy);
  }

  /**
   * @param {number} time
   * @param {string} reason
   */
  #cancelAt(time, reason) {
    return setTimeout(() => this.#cancel(reason), Math.max(0, time - performance.now()));
  }

  /** @param {string} reason */
  #cancel(reason) {
    if (this.#isWorking) this.#cancellation.abort(new RunCancelled(reason));
  }
}

/**
 * @param {PromiseSettledResult<string>} result
 * @returns {[string, import("./post.js").Content]}
 */
function endOf(result) {
  if (result.status === "fulfilled") return [result.value, {}];
  const error = result.reason;
  const body = (error instanceof Error ? String(error) : "it threw what is not an Error").slice(0, LONGEST_ERROR);
  if (error instanceof RetryLater) {
    return ["retry", { body, headers: { "retry-after": String(Math.max(0, Math.ceil(error.seconds)) || 0) } }];
  }
  return [error instanceof PermanentFailure ? "fail" : "retry", { body }];
}

/** @param {string} text */
export function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
