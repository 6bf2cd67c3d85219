// What the JavaScript apps do with money and messages. agent.py is the same for Python, and describes it.

import { setTimeout as sleep } from "node:timers/promises";
import { currentRun, RetryLater } from "tidegate";
import { isFirst, mark } from "./marks.js";

export const withoutMention = (/** @type {string} */ text) => text.replace("@kettle ", "");
const textOf = (/** @type {any} */ body) =>
  body.event?.text ?? body.agentActivity?.content.body ?? withoutMention(body.comment.body);

const MOST_CALLS = 20;

/** @param {any[]} bodies */
function took(bodies) {
  mark("took", { texts: bodies.map((body) => textOf(body)) });
  return bodies.length;
}

/**
 * Each gives the reason, if it gives up quietly.
 *
 * @type {Record<string, (turn: { amount: number, text: string, signal: AbortSignal }) => Promise<string | void>>}
 */
export const agent = {
  async spend({ amount, signal }) {
    const run = currentRun();
    for (let call = 0; call < MOST_CALLS; call++) {
      if (signal.aborted) return signal.reason.reason;
      mark("called", { left: run.budgetLeft });
      await run.addCost(amount);
    }
  },

  async bill({ amount, signal }) {
    // Each of these leaves a mark on the signal, long after the call is over.
    for (const followed of [signal, AbortSignal.any([signal])]) {
      await (await fetch(`${process.env.SLACK_API_URL}model`, { method: "POST", signal: followed })).text();
    }
    await currentRun().addCost(amount);
  },

  async hurry({ amount, signal }) {
    void currentRun().addCost(amount);
    return new Promise((resolve) => signal.addEventListener("abort", () => resolve("cut off")));
  },

  async dribble() {
    const { addCost } = currentRun();
    void addCost(9_000_000);
    for (let token = 0; token < 10_000; token++) void addCost(1e-7);
    for (let call = 0; call < 10; call++) void addCost(0.1);
    for (const unfit of /** @type {any[]} */ ([-1, NaN, Infinity, "1", undefined, 1_000_000])) {
      try {
        void addCost(unfit);
      } catch (error) {
        mark("uncounted", { error: String(error) });
      }
    }
  },

  async steer({ amount, text }) {
    const { takeMessages } = currentRun();
    for (let count = 0; count < amount; await sleep(200)) {
      const bodies = (await Promise.all([takeMessages(), takeMessages()])).flat();
      if (bodies.length > 0) count += took(bodies);
    }
    if (text.endsWith("fail once") && isFirst(text)) throw new RetryLater(0);
  },

  async take({ amount }) {
    for (let ask = 0; ask < amount; ask++) took(await currentRun().takeMessages());
  },

  async peek() {
    try {
      await currentRun().takeMessages();
    } catch (error) {
      return Object(error).reason;
    }
  },

  async forget() {
    void currentRun().takeMessages().then(took);
  },
};
