// One run's dealings with the gate: its heartbeats of each kind, and then its end. Each carries its cost.

import { CheckpointNotSaved, RunCancelled } from "./errors.js";
import { parseJson } from "./grant.js";
import { asJson, post } from "./post.js";
import { costHeader } from "./spend.js";

const HEARTBEATS_IN_A_LEASE = 3;
/** The rest of the lease is for the work to wind down in. */
const USABLE_SHARE = 0.9;
/** A 503 costs the event nothing if it comes within 2 s, and Bolt answers 404 by itself at 3 s. */
const TIME_TO_CONFIRM_MS = 1500;
/** A run that is cancelled for one of these holds its place until its work has really ended. */
const STILL_HELD = ["stopped", "over_budget", "shutdown"];

/**
 * @typedef {import("./post.js").Answer} Answer
 * @typedef {import("./post.js").Content} Content
 * @typedef {Content & { verb: "done" | "unhandled" | "retry" | "fail" | "handback" }} End
 */

const isRecorded = (/** @type {number} */ status) => status === 200 || status === 410;

/** It posts one thing at a time, so the gate gets checkpoints in order, and the end after them. */
export class Lease {
  #grant;
  #spend;
  #cancel;
  #lengthMs;
  /** A lease counts from when its request was sent, so it ends here before it does at the gate. */
  #renewedAt = performance.now();
  #beganAt = this.#renewedAt;
  /** @type {Promise<unknown>} */
  #lastPost = Promise.resolve();
  /** @type {NodeJS.Timeout[]} */
  #timers = [];
  /** @type {Promise<void> | undefined} */
  #waitingHeartbeat;
  #isEnding = false;
  /** @type {string | undefined} Why it can no longer be renewed. */
  #loss;

  /**
   * @param {import("./grant.js").Grant} grant
   * @param {import("./spend.js").Spend} spend
   * @param {(reason: string) => void} cancel Called when the work must stop.
   */
  constructor(grant, spend, cancel) {
    this.#grant = grant;
    this.#spend = spend;
    this.#cancel = cancel;
    this.#lengthMs = grant.lease_seconds * 1000;
  }

  /** Sends the first heartbeat, which tells the gate to wait for a report. Gives whether it will. */
  confirm() {
    return this.#inTurn(async () => {
      const policy = { withinMs: TIME_TO_CONFIRM_MS, eachWithinMs: TIME_TO_CONFIRM_MS, isFinal: isRecorded };
      const answer = await this.#post("alive", {}, policy);
      if (answer?.status === 200) this.#heed(answer);
      else this.#lose(answer?.text ?? "unconfirmed");
      return answer?.status === 200;
    });
  }

  /** Starts the heartbeats of a run whose request has already been answered. */
  assume() {
    this.#renew(this.#renewedAt);
  }

  /** Resolves when the answer has been acted on. */
  heartbeatNow() {
    this.#waitingHeartbeat ??= this.#inTurn(async () => {
      this.#waitingHeartbeat = undefined;
      const isNeeded = () => !this.#isEnding && !this.#loss;
      const answer = await this.#post("alive", {}, { withinMs: this.#timeLeftMs, isFinal: isRecorded, isNeeded });
      if (answer) this.#heed(answer);
      else if (isNeeded()) this.#lose("lease_lost");
    });
    return this.#waitingHeartbeat;
  }

  /** @param {string} json */
  async save(json) {
    if (this.#isEnding) throw new RunCancelled("ended");
    const answer = await this.#ask("checkpoint", asJson(json));
    if (answer?.status === 404 && this.#grant.id === undefined) {
      // An error would fail every turn of an app that is deployed before its gate is upgraded.
      console.warn("tidegate: this gate is too old to keep checkpoints");
    } else if (answer?.status !== 200) {
      throw new CheckpointNotSaved(whyNotSaved(answer));
    }
  }

  /**
   * Every message that waits for this run. If the gate cannot say, none: each then gets its own run.
   *
   * @returns {Promise<any[]>}
   */
  async messages() {
    const answer = this.#isEnding ? undefined : await this.#ask("messages", {});
    const messages = answer?.status === 200 ? parseJson(answer.text)?.messages : undefined;
    return Array.isArray(messages) ? messages : [];
  }

  /**
   * Posts the run's end. It never rejects.
   *
   * @param {End} end
   */
  end({ verb, ...said }) {
    // The gate would otherwise time a refusal by two machines' clocks.
    const elapsed = String(Math.round(performance.now() - this.#beganAt));
    const content = { ...said, headers: { ...said.headers, "x-tidegate-elapsed": elapsed } };
    this.#isEnding = true;
    this.#clearTimers();
    return this.#inTurn(async () => {
      const policy = { withinMs: this.#lengthMs, isFinal: isRecorded };
      // A gate that is too old to know of hand-backs answers 404.
      const answer = await this.#post(verb, content, verb === "handback" ? { withinMs: policy.withinMs } : policy);
      if (answer?.status === 404) await this.#post("retry", content, policy);
    });
  }

  get #timeLeftMs() {
    return this.#renewedAt + this.#lengthMs * USABLE_SHARE - performance.now();
  }

  /**
   * Sends a heartbeat that the app has asked for. It rejects if the run is no longer wanted.
   *
   * @param {"checkpoint" | "messages"} verb
   * @param {Content} content
   */
  #ask(verb, content) {
    return this.#inTurn(async () => {
      if (this.#loss) throw new RunCancelled(this.#loss);
      // A heartbeat may be waiting behind this, and must still have time.
      const answer = await this.#post(verb, content, { withinMs: this.#lengthMs / HEARTBEATS_IN_A_LEASE });
      if (answer && isRecorded(answer.status)) this.#heed(answer);
      if (answer?.status === 410) throw new RunCancelled(answer.text);
      return answer;
    });
  }

  /** @param {Answer & { cost: bigint }} answer To a heartbeat of any kind. */
  #heed({ status, headers, text, sentAt, cost }) {
    if (status === 200) this.#spend.heard(cost, parseFloat(headers.get("x-tidegate-budget-left") ?? ""));
    else if (text === "over_budget") this.#spend.heard(cost, 0);
    if (status !== 200 && !STILL_HELD.includes(text)) return this.#lose(text);
    this.#renew(sentAt);
    if (status !== 200) this.#cancel(text);
    // Other runs share a budget, so what was added meanwhile may be more than is now left.
    else if (this.#spend.isReportDue) void this.heartbeatNow();
  }

  /** @param {number} sentAt */
  #renew(sentAt) {
    this.#renewedAt = sentAt;
    this.#clearTimers();
    if (this.#isEnding || this.#loss) return;
    const heartbeatInMs = sentAt + this.#lengthMs / HEARTBEATS_IN_A_LEASE - performance.now();
    // Neither is a reason for the process to stay alive.
    this.#timers = [
      setTimeout(() => this.heartbeatNow(), Math.max(0, heartbeatInMs)).unref(),
      setTimeout(() => this.#lose("lease_lost"), Math.max(0, this.#timeLeftMs)).unref(),
    ];
  }

  /** @param {string} reason */
  #lose(reason) {
    this.#loss ??= reason;
    this.#clearTimers();
    this.#cancel(reason);
  }

  #clearTimers() {
    for (const timer of this.#timers.splice(0)) clearTimeout(timer);
  }

  /**
   * @template T
   * @param {() => Promise<T>} send
   */
  #inTurn(send) {
    const sent = this.#lastPost.then(send);
    this.#lastPost = sent.catch(() => {});
    return sent;
  }

  /**
   * @param {string} verb
   * @param {Content} content
   * @param {Omit<Parameters<typeof post>[2], "what">} policy
   */
  async #post(verb, content, policy) {
    const cost = this.#spend.total;
    const costed = { ...content, headers: { ...content.headers, ...costHeader(cost) } };
    const answer = await post(`${this.#grant.url}/${verb}`, costed, { what: `"${verb}" to the gate`, ...policy });
    return answer && { ...answer, cost };
  }
}

/** @param {Answer | undefined} answer */
function whyNotSaved(answer) {
  if (!answer) return "the gate could not be reached, so it may have this checkpoint or the last";
  if (answer.status === 413) return "a checkpoint may be at most 16 KiB of JSON (the gate answered 413)";
  return `the gate refused the checkpoint (it answered ${answer.status})`;
}
