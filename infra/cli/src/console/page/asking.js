// Asks the console for what is on the page, again and again.

import { useLayoutEffect, useState } from "preact/hooks";
import { askAgain, get, withQuery } from "./api.js";
import { cause } from "./format.js";

const EVERY_MS = 1000;
/** While the console is still reading what was asked for. */
const SOON_MS = 100;
/** So that typing does not ask once for each letter. */
const SETTLE_MS = 120;
const PATIENCE_MS = 10_000;
/** Each read of a deployed stack is paid for, so a page that no one is using makes none. */
const SLEEP_AFTER_MS = 30 * 60_000;

let lastUsed = Date.now();
for (const use of ["pointermove", "pointerdown", "keydown", "wheel"]) {
  addEventListener(use, () => (lastUsed = Date.now()), { passive: true });
}
document.addEventListener("visibilitychange", askAgain);

export function isAsleep() {
  return Date.now() - lastUsed > SLEEP_AFTER_MS;
}

/**
 * A question that is overtaken is abandoned, so its answer can never replace a newer one's. Until the
 * new question is answered, the old answer is kept, with `isForAnother`.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Query} query
 * @param {{ once?: unknown }} [options] With `once`, it is asked again only when that changes, and may take as long as it needs.
 * @returns {Asked<Answers[Route]>}
 */
export function useAnswer(route, query, { once } = {}) {
  const question = `${withQuery(route, query)} ${once}`;
  const [last, setLast] = useState(/** @type {Omit<Asked<Answers[Route]>, "isForAnother">} */ ({ question: "", answeredAt: 0 }));
  useLayoutEffect(() => {
    let [timer, overtaken] = [0, new AbortController()];
    function abandon() {
      clearTimeout(timer);
      overtaken.abort();
    }
    async function ask() {
      abandon();
      const { signal } = (overtaken = new AbortController());
      let pause = EVERY_MS;
      if (once !== undefined || !(document.hidden || isAsleep())) {
        try {
          const answer = await get(route, query, once === undefined ? AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) : signal);
          if (!signal.aborted) setLast({ question, answer, answeredAt: Date.now() });
          if (isBeingRead(answer)) pause = SOON_MS;
        } catch (failure) {
          if (!signal.aborted) setLast((old) => ({ ...(old.question === question ? old : { question, answeredAt: 0 }), error: cause(failure) }));
        }
      }
      if (once === undefined && !signal.aborted) timer = setTimeout(ask, pause);
    }
    timer = setTimeout(ask, last.question ? SETTLE_MS : 0);
    if (once === undefined) addEventListener("ask-again", ask);
    return () => {
      removeEventListener("ask-again", ask);
      abandon();
    };
  }, [question]);
  const isForAnother = last.question !== question;
  return { ...last, error: isForAnother ? undefined : last.error, isForAnother };
}

/** @param {any} answer */
function isBeingRead(answer) {
  /** @type {Freshness | undefined} */
  const freshness = answer?.freshness ?? answer?.sources?.counters;
  return freshness?.error === null && (freshness.read_at === null || freshness.is_outdated);
}
