// A run from its start to its report, and what the app's code sees of it.

import { AsyncLocalStorage } from "node:async_hooks";
import { endOfCancelled, endOfFailure, handedBack } from "./ends.js";
import { CheckpointNotSaved, RetryLater, RunCancelled } from "./errors.js";
import { grantIn } from "./grant.js";
import { Lease } from "./lease.js";
import { marksOn, observedSignal } from "./signal.js";
import { Spend } from "./spend.js";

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
export const currentRun = () => current.getStore()?.view ?? runWithNoGate();

/** Until `begin` or `beginAnswered` it does nothing, so it can be made before a signature is checked. */
export class GatedRun {
  #lease;
  #spend;
  #receivedAt = performance.now();
  #cancellation = new AbortController();
  /** Whether the app's code may have learned of the cancellation, and so cut its work short. */
  #isCancellationHeard = false;
  /** @type {AbortSignal[]} */
  #appsSignals = [];
  /** @type {Map<AbortSignal, unknown[]> | undefined} What was on each of those as a budget was used up. */
  #marksBeforeReport;
  /** How many of the waiting messages the app's code has been given. */
  #messagesTaken = 0;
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
    const spend = (this.#spend = new Spend(grant.budget_left));
    this.#lease = new Lease(grant, spend, (reason) => this.#cancel(reason));
    /** @type {Run} */
    this.view = {
      ...factsOf(grant),
      signal: this.signalForTheApp(),
      saveCheckpoint: (value) => {
        const saved = this.#heardIfRefused(this.#save(value));
        // A save that is not awaited must not crash the process when its user presses stop.
        saved.catch((error) => error instanceof CheckpointNotSaved && console.warn(`tidegate: ${error.message}`));
        return saved;
      },
      get budgetLeft() {
        return spend.left;
      },
      addCost: (amount) => {
        spend.add(amount);
        return this.#reportCostIfDue();
      },
      takeMessages: () => this.#heardIfRefused(this.#takeMessages()),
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
    const staleMarksOn = (/** @type {AbortSignal} */ signal) =>
      (this.signal.reason?.reason === "over_budget" && this.#marksBeforeReport?.get(signal)) || [];
    const signal = observedSignal([this.signal, ...others], () => (this.#isCancellationHeard = true), staleMarksOn);
    this.#appsSignals.push(signal);
    return signal;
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
    void this.#end(error.reason === "unconfirmed" ? handedBack(error) : endOfFailure(error));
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

  async #reportCostIfDue() {
    if (this.#hasEnded) return console.warn("tidegate: a cost added after its run has ended may not be counted");
    if (!this.#spend.isReportDue) return;
    // `fetch` and models' SDKs leave their listeners behind. A call that has been priced is over, so
    // those do not show that the turn was cut short. To look at an aborted signal would be to hear it.
    const live = this.#appsSignals.filter(() => !this.signal.aborted);
    const marks = (this.#marksBeforeReport = new Map(live.map((signal) => [signal, marksOn(signal)])));
    await this.#lease.heartbeatNow();
    if (this.#marksBeforeReport === marks) this.#marksBeforeReport = undefined;
  }

  async #takeMessages() {
    const waiting = await this.#lease.messages();
    // Its end has already said how many it took.
    const fresh = this.#hasEnded ? [] : waiting.slice(this.#messagesTaken);
    this.#messagesTaken += fresh.length;
    return fresh;
  }

  /**
   * A rejection tells the app of its cancellation, as the signal does. It need not be awaited.
   *
   * @template T
   * @param {Promise<T>} request
   */
  #heardIfRefused(request) {
    request.catch((error) => (this.#isCancellationHeard ||= error instanceof RunCancelled));
    return request;
  }

  /**
   * @param {PromiseSettledResult<Verdict>} result
   * @returns {End}
   */
  #endOf(result) {
    const end = result.status === "fulfilled" ? { verb: result.value } : endOfFailure(result.reason);
    if (!this.signal.aborted) return end;
    const ranToItsEnd = result.status === "fulfilled" && !this.#isCancellationHeard;
    return endOfCancelled(this.signal.reason, ranToItsEnd ? end : undefined);
  }

  /** @param {End} end */
  async #end(end) {
    this.#hasEnded = true;
    clearTimeout(this.#timeout);
    const headers = { ...end.headers };
    if (this.hasAcknowledged) headers["x-tidegate-acknowledged"] = "true";
    if (end.verb === "done" && this.#messagesTaken > 0) headers["x-tidegate-messages"] = String(this.#messagesTaken);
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
function factsOf({ id, attempt = 1, tenant, person = null, plan = null, checkpoint = null, burst = [], is_stop }) {
  return { id: id ?? null, attempt, tenant: tenant ?? null, person, plan, checkpoint, burst, isStop: Boolean(is_stop) };
}

/** @returns {Run} */
function runWithNoGate() {
  return {
    ...factsOf({}),
    signal: new AbortController().signal,
    saveCheckpoint: async () => {},
    budgetLeft: null,
    addCost: (amount) => {
      // A bad amount should show itself in development, and not first behind the gate.
      new Spend().add(amount);
      return Promise.resolve();
    },
    takeMessages: async () => [],
  };
}
