// What every JavaScript app here does with a message. Its first word says how.

import { setTimeout as sleep } from "node:timers/promises";
import { currentRun, PermanentFailure, RetryLater } from "tidegate";

export const address = { host: "127.0.0.1", port: Number(process.env.PORT) };

const tried = new Set();

/** @param {string} text */
export async function work(text) {
  const [how, seconds] = text.trim().split(" ");
  const isFirstTry = !tried.has(text);
  tried.add(text);
  console.log(`run began at ${Date.now()}`);
  if (how === "throw" && isFirstTry) throw new Error("the model is down");
  if (how === "postpone" && isFirstTry) throw new RetryLater(Number(seconds));
  if (how === "refuse") throw new PermanentFailure("no such plant");
  const { signal } = currentRun();
  // It returns quietly, which must not pass for a success.
  if (how === "work") await sleep(Number(seconds) * 1000, undefined, { signal }).catch(() => {});
  console.log(signal.aborted ? `${signal.reason.message}` : "run ended");
}
