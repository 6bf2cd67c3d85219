// A run from its start to its report, and what the app's code sees of it.

import { AsyncLocalStorage } from "node:async_hooks";
import { CheckpointNotSaved, nameOf, PermanentFailure, RetryLater, RunCancelled } from "./errors.js";
import { grantIn } from "./grant.js";
import { Lease } from "./lease.js";
import { observedSignal } from "./signal.js";

const LONGEST_ERROR = 1000;
/** For cancelled work to return and be reported. With the default grace, that is within a deploy's 30 s. */
const TIME_TO_WIND_DOWN_MS = 4000;

/**
 * @typedef {import("../index.js").Run} Run
 * @typedef {import("./lease.js").End} End
 * @typedef {"done" | "unhandled"} Verdict
 */

/** @type {AsyncLocalStorage<GatedRun>} */
const current = new AsyncLocalStorage();

/** @type {Set<GatedRun>} Every run of this process that has begun, until its end has been sent. */
export const underway = new Set();

/** @type {typeof import("../index.js").currentRun} */
export const currentRun = () =>
  current.getStore()?.view ?? { ...factsOf({}), signal: new AbortController().signal, saveCheckpoint: async () => {} };

/** Until `begin` or `beginAnswered` it does nothing, so it can be made before a signature is checked. */
export class GatedRun {
  #lease;
  #receivedAt = performance.now();
  #cancellation = new AbortController();
  /** Whether the app's code may have learned of the cancellation, and so cut its work short. */
  #isCancellationHeard = false;
  #hasEnded = false;
  /** Whether it has shown its person an acknowledgement, which no later run should repeat. */
  hasAcknowledged = false;
  /** @type {NodeJS.Timeout | undefined} */
  #timeout;
  /** @type {{ since: number, timers: NodeJS.Timeout[] } | undefined} */
  #shutdown;
  #release = () => {};
  /** Resolves when its end has been sent, or a shutdown can wait for that no longer. */
  released = new Promise((resolve) => (this.#release = () => resolve(undefined)));

  /**
   * @param {import("./grant.js").Grant} grant
   * @param {import("./shutdown.js").Host} host
   */
  constructor(grant, host) {
    this.grant = grant;
    this.host = host;
    this.#lease = new Lease(grant, (reason) => this.#cancel(reason));
    /** @type {Run} */
    this.view = {
      ...factsOf(grant),
      signal: this.signalForTheApp(),
      saveCheckpoint: (value) => {
        const saved = this.#save(value);
        // A save that is not awaited must not crash the process when its user presses stop.
        saved.catch((error) => error instanceof CheckpointNotSaved && console.warn(`tidegate: ${error.message}`));
        return saved;
      },
    };
  }

  /**
   * Undefined if no gate is waiting to hear about this body, or the caller is already part of its
   * run, as in an app that has been wrapped twice.
   *
   * @param {unknown} body
   * @param {import("./shutdown.js").Host} host
   */
  static of(body, host) {
    const grant = grantIn(body);
    return grant && grant.url !== current.getStore()?.grant.url ? new GatedRun(grant, host) : undefined;
  }

  /** The helper's own view of the signal. The app's code gets `signalForTheApp`. */
  get signal() {
    return this.#cancellation.signal;
  }

  /** @param {AbortSignal[]} others Any that it should abort with too. */
  signalForTheApp(...others) {
    return observedSignal([this.signal, ...others], () => (this.#isCancellationHeard = true));
  }

  /**
   * Takes the run, once the signature is checked and before the request is answered. If this gives
   * false, the answer must be 503 and no work may be done. Otherwise `report` must follow.
   */
  async begin() {
    if (!this.#enlist()) return false;
    if (await this.#lease.confirm()) return true;
    // The gate may have recorded the heartbeat. It would then ignore the 503, and wait for an end.
    const error = this.signal.reason;
    void this.#end({ verb: error.reason === "unconfirmed" ? "handback" : "retry", body: describe(error) });
    return false;
  }

  /** As `begin`, for a request that has been answered. If this gives false, it has put the run off. */
  beginAnswered() {
    const isTaken = this.#enlist();
    if (isTaken) this.#lease.assume();
    else void this.putOff();
    return isTaken;
  }

  /** Refuses by a callback a run that could not begin, for a caller that cannot answer 503. */
  async putOff() {
    if (this.#hasEnded) return;
    underway.add(this);
    await this.#end(endOfFailure(new RetryLater(1, "the app is shutting down")));
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} work
   * @returns {Promise<T>}
   */
  enter(work) {
    return current.run(this, async () => work());
  }

  /** Asks the gate whether the run is still wanted, and cancels it if not. */
  heartbeatNow() {
    return this.#lease.heartbeatNow();
  }

  /**
   * Whether this is a failure for the app to hear of, and not its own wish or a cancellation.
   *
   * @param {unknown} error
   */
  isFailure(error) {
    return !this.signal.aborted && !(error instanceof RetryLater);
  }

  /**
   * Sends the run's end when `work` settles. It never rejects.
   *
   * @param {Promise<Verdict>} work
   */
  async report(work) {
    const [result] = await Promise.allSettled([work]);
    await this.#end(this.#endOf(result));
  }

  /**
   * Cancels the run unless it ends within the grace, which counts from the first call.
   *
   * @param {number} [graceSeconds] Replaces any earlier grace.
   */
  shutDown(graceSeconds) {
    if (this.#shutdown && graceSeconds === undefined) return this.released;
    this.#shutdown?.timers.forEach(clearTimeout);
    const since = this.#shutdown?.since ?? performance.now();
    const leftMs = Math.max(0, since + (graceSeconds ?? this.host.graceSeconds) * 1000 - performance.now());
    const timers = [
      setTimeout(() => this.#cancel("shutdown"), leftMs),
      // Work that goes on is not handed back, or its next run would overlap it. Its lease will lapse.
      setTimeout(this.#release, leftMs + TIME_TO_WIND_DOWN_MS),
    ];
    this.#shutdown = { since, timers };
    return this.released;
  }

  #enlist() {
    if (this.grant.is_stop) this.#alertThoseItMayStop();
    if (this.host.isClosed) return false;
    underway.add(this);
    const leftMs = this.#receivedAt + this.grant.timeout_seconds * 1000 - performance.now();
    this.#timeout = setTimeout(() => this.#cancel("timed_out"), Math.max(0, leftMs)).unref();
    return true;
  }

  /** Only the gate knows which runs a stop ends, so each that it could end asks now. */
  #alertThoseItMayStop() {
    const scope = this.grant.tenant === undefined ? "conversation" : "tenant";
    for (const run of underway) {
      if (run.grant[scope] === this.grant[scope]) run.heartbeatNow();
    }
  }

  /** @param {unknown} value */
  async #save(value) {
    let json;
    try {
      json = JSON.stringify(value);
    } catch (cause) {
      throw new CheckpointNotSaved("a checkpoint must be JSON", { cause });
    }
    if (json === undefined) throw new CheckpointNotSaved("a checkpoint must be JSON");
    await this.#lease.save(json);
  }

  /**
   * @param {PromiseSettledResult<Verdict>} result
   * @returns {End}
   */
  #endOf(result) {
    const { aborted, reason: cancellation } = this.signal;
    if (!aborted) return result.status === "fulfilled" ? { verb: result.value } : endOfFailure(result.reason);
    // Work that returns quietly on a cancellation has not been done.
    if (cancellation.reason !== "shutdown") return endOfFailure(cancellation);
    // Work that never heard of it ran to its end, and to hand it back would have it answer twice.
    if (result.status === "fulfilled" && !this.#isCancellationHeard) return { verb: result.value };
    return { verb: "handback", body: describe(cancellation) };
  }

  /** @param {End} end */
  async #end(end) {
    this.#hasEnded = true;
    clearTimeout(this.#timeout);
    const headers = { ...end.headers, ...(this.hasAcknowledged && { "x-tidegate-acknowledged": "true" }) };
    await this.#lease.end({ ...end, headers });
    underway.delete(this);
    this.#shutdown?.timers.forEach(clearTimeout);
    this.#release();
  }

  /** @param {string} reason */
  #cancel(reason) {
    if (!this.#hasEnded) this.#cancellation.abort(new RunCancelled(reason));
  }
}

/**
 * Waits for every task, and any that they add, and then fails as the first did.
 *
 * @param {Promise<unknown>[]} tasks
 */
export async function allDone(tasks) {
  for (const task of tasks) await Promise.allSettled([task]);
  await Promise.all(tasks);
}

/** @param {Partial<import("./grant.js").Grant>} grant */
function factsOf({ id, attempt = 1, tenant, person = null, plan = null, checkpoint = null, burst = [] }) {
  return { id: id ?? null, attempt, tenant: tenant ?? null, person, plan, checkpoint, burst };
}

/**
 * @param {unknown} error
 * @returns {End}
 */
function endOfFailure(error) {
  const body = describe(error);
  if (!(error instanceof RetryLater)) return { verb: error instanceof PermanentFailure ? "fail" : "retry", body };
  return { verb: "retry", body, headers: { "retry-after": String(Math.max(0, Math.ceil(error.seconds)) || 0) } };
}

/** @param {unknown} error */
function describe(error) {
  const message = error instanceof Error ? error.message : "the app threw what is not an Error";
  return `${nameOf(error)}: ${message}`.slice(0, LONGEST_ERROR);
}
