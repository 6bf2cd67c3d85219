// What the docs' samples take for granted: an app, and a model. sample_parts.py is the same for Python.

import { setTimeout as sleep } from "node:timers/promises";
import bolt from "@slack/bolt";
import { gateBolt } from "tidegate";
import { mark } from "./marks.js";

export { address } from "./work.js";

const { SLACK_SIGNING_SECRET: signingSecret, SLACK_API_URL: slackApiUrl } = process.env;
export const app = gateBolt(new bolt.App({ token: "xoxb", signingSecret, clientOptions: { slackApiUrl } }));

export const model = {
  /**
   * @param {string[]} history It begins with the number of calls that the answer takes.
   * @param {{ signal: AbortSignal }} options
   */
  async create(history, { signal }) {
    mark("called");
    await (await fetch(`${slackApiUrl}model`, { method: "POST", signal })).text();
    const usage = { input_tokens: 1000, output_tokens: 100 };
    return { text: "The answer", isFinal: history.length === Number(history[0]), usage };
  },
};

/** @param {string[]} history It is never done until its person has said more. */
export async function nextStep(history) {
  mark("began");
  await sleep(200);
  const lines = history.filter((line) => !line.startsWith("heard"));
  return { text: `heard ${lines.join(", ")}`, isFinal: lines.length > 1 };
}

/**
 * @param {string[]} lines With only one, it outlasts any test.
 * @param {{ signal: AbortSignal }} options
 */
export async function think(lines, { signal }) {
  mark("began");
  if (lines.length > 1) return `heard ${lines.join(", ")}`;
  signal.addEventListener("abort", () => mark("cancelled", { reason: "interrupted" }));
  return sleep(60_000, "too late", { signal });
}
