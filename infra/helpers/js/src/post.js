import { setTimeout as sleep } from "node:timers/promises";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
const LONGEST_REQUEST_MS = 10_000;

/**
 * @typedef {{ status: number, text: string, sentAt: number }} Answer
 * @typedef {{ body?: string, headers?: Record<string, string> }} Content
 */

/**
 * Posts until an answer is final. If none is in time, it warns, without the URL, which is a secret.
 *
 * @param {string} url
 * @param {Content} content
 * @param {object} policy
 * @param {string} policy.what For the warning.
 * @param {number} policy.withinMs
 * @param {(status: number) => boolean} policy.isFinal
 * @param {() => boolean} [policy.isNeeded]
 * @returns {Promise<Answer | undefined>}
 */
export async function post(url, content, { what, withinMs, isFinal, isNeeded = () => true }) {
  const giveUpAt = performance.now() + withinMs;
  // One request that hangs must leave time for another.
  const timeout = Math.ceil(Math.max(1, Math.min(LONGEST_REQUEST_MS, withinMs / 2)));
  for (let pause = FIRST_PAUSE_MS; isNeeded(); pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    const sentAt = performance.now();
    let problem;
    try {
      const signal = AbortSignal.timeout(timeout);
      const response = await fetch(url, { ...content, method: "POST", redirect: "manual", signal });
      const answer = { status: response.status, text: await response.text(), sentAt };
      if (isFinal(answer.status)) return answer;
      problem = `the answer was ${answer.status}`;
    } catch (error) {
      const { name, cause } = /** @type {Error & { cause?: { code?: string } }} */ (error);
      problem = cause?.code ?? name;
    }
    const left = giveUpAt - performance.now();
    if (left <= FIRST_PAUSE_MS) {
      console.warn(`tidegate: could not post ${what} (${problem})`);
      break;
    }
    await sleep(Math.min(pause * (0.5 + Math.random() / 2), left / 2));
  }
  return undefined;
}
