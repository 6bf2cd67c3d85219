import { setTimeout as sleep } from "node:timers/promises";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
const LONGEST_REQUEST_MS = 10_000;

/**
 * @typedef {{ status: number, headers: Headers, text: string, sentAt: number }} Answer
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
 * @param {number} [policy.eachWithinMs] By default, a request that hangs leaves time for another.
 * @param {(status: number) => boolean} [policy.isFinal]
 * @param {() => boolean} [policy.isNeeded]
 * @returns {Promise<Answer | undefined>}
 */
export async function post(url, content, policy) {
  const { what, withinMs, eachWithinMs = withinMs / 2, isFinal = isSettled, isNeeded = () => true } = policy;
  const giveUpAt = performance.now() + withinMs;
  for (let pause = FIRST_PAUSE_MS; isNeeded(); pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    const sentAt = performance.now();
    let problem;
    try {
      const timeout = Math.min(LONGEST_REQUEST_MS, eachWithinMs, giveUpAt - sentAt);
      const signal = AbortSignal.timeout(Math.max(1, Math.ceil(timeout)));
      const response = await fetch(url, { ...content, method: "POST", redirect: "manual", signal });
      const answer = { status: response.status, headers: response.headers, text: await response.text(), sentAt };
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

/**
 * Whether posting the same again would get the same answer.
 *
 * @param {number} status
 */
function isSettled(status) {
  return status === 200 || (status >= 400 && status < 500 && status !== 408 && status !== 429);
}

/** @param {string} body */
export const asJson = (body) => ({ body, headers: { "content-type": "application/json" } });
