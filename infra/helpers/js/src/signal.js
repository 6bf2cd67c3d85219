// A handler that returns normally after a cancellation has either given up quietly, or was already
// past its last look at the signal, perhaps posting its answer. At a deploy or the end of a budget,
// only the second is done, so the signal that a handler is given notes whether it was heard.

import { getEventListeners } from "node:events";

/**
 * What may be following a signal. `AbortSignal.any` adds no listener. In Node.js it adds a property.
 *
 * @param {AbortSignal} signal
 * @returns {unknown[]}
 */
export const marksOn = (signal) => [...getEventListeners(signal, "abort"), ...Object.getOwnPropertySymbols(signal)];

/** Both ways of knowing rest on how Node.js makes signals, so they are tried before they are trusted. */
function canObserve() {
  const [followed, aborted] = [new AbortController().signal, AbortSignal.abort()];
  const marks = marksOn(followed).length;
  AbortSignal.any([followed]);
  let wasRead = false;
  noteReads(aborted, () => (wasRead = true));
  return marksOn(followed).length > marks && aborted.aborted && wasRead;
}

/**
 * Gives a signal that aborts with the first of `sources` to do so.
 *
 * @param {AbortSignal[]} sources
 * @param {() => void} onHeard Called if its holder may have learned of the abort. In doubt, it is.
 * @param {(signal: AbortSignal) => unknown[]} staleMarksOn Those left by work that is known to be over.
 */
export function observedSignal(sources, onHeard, staleMarksOn) {
  const controller = new AbortController();
  const { signal } = controller;
  const marks = marksOn(signal);
  const abort = (/** @type {AbortSignal} */ source) => {
    const harmless = new Set([...marks, ...staleMarksOn(signal)]);
    const isFollowed = marksOn(signal).some((mark) => !harmless.has(mark));
    if (isFollowed || !canObserve()) onHeard();
    for (const other of sources) other.removeEventListener("abort", onAbort);
    controller.abort(source.reason);
    noteReads(signal, onHeard);
  };
  const onAbort = (/** @type {Event} */ event) => abort(/** @type {AbortSignal} */ (event.target));
  const aborted = sources.find((source) => source.aborted);
  if (aborted) abort(aborted);
  else for (const source of sources) source.addEventListener("abort", onAbort);
  return signal;
}

/**
 * Node.js keeps a signal's state in properties named by symbols, which every look at it must read.
 *
 * @param {AbortSignal} signal
 * @param {() => void} onRead
 */
function noteReads(signal, onRead) {
  for (const key of Object.getOwnPropertySymbols(signal)) {
    let value = Reflect.get(signal, key);
    const get = () => {
      onRead();
      return value;
    };
    const set = (/** @type {unknown} */ next) => {
      value = next;
    };
    Reflect.defineProperty(signal, key, { get, set });
  }
}
