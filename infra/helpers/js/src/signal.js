// A handler that returns normally after a cancellation has either given up quietly, or was already
// past its last look at the signal, perhaps posting its answer. At a deploy the first must be run
// again and the second must not, so the signal that a handler is given notes whether it was heard.

import { getEventListeners } from "node:events";

/** `AbortSignal.any` adds no listener to a signal. In Node.js it adds a property. */
const marksOn = (/** @type {AbortSignal} */ signal) => Object.getOwnPropertySymbols(signal).length;

/** Both ways of knowing rest on how Node.js makes signals, so they are tried before they are trusted. */
function canObserve() {
  const [followed, aborted] = [new AbortController().signal, AbortSignal.abort()];
  const marks = marksOn(followed);
  AbortSignal.any([followed]);
  let wasRead = false;
  noteReads(aborted, () => (wasRead = true));
  return marksOn(followed) > marks && aborted.aborted && wasRead;
}

/**
 * Gives a signal that aborts with the first of `sources` to do so.
 *
 * @param {AbortSignal[]} sources
 * @param {() => void} onHeard Called if its holder may have learned of the abort. In doubt, it is.
 */
export function observedSignal(sources, onHeard) {
  const controller = new AbortController();
  const { signal } = controller;
  const marks = marksOn(signal);
  const abort = (/** @type {AbortSignal} */ source) => {
    const isFollowed = getEventListeners(signal, "abort").length > 0 || marksOn(signal) > marks;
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
