// Where the person is. The URL's fragment holds the view and all of its choices, and nothing else does.

import { useLayoutEffect, useState } from "preact/hooks";
import { takeToken, withQuery } from "./api.js";

export const RANGES = { 1: "Last minute", 5: "Last 5 minutes", 15: "Last 15 minutes" };

/** @returns {Place} */
function here() {
  const [, view, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { view, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function usePlace() {
  const [place, setPlace] = useState(() => (takeToken(), here()));
  useLayoutEffect(() => addEventListener("hashchange", () => (takeToken(), setPlace(here()))), []);
  return place;
}

/**
 * Another view, which starts afresh but for the time range.
 * @param {string} view
 * @param {Query} [query]
 */
export function linkTo(view, query = {}) {
  return withQuery(`#${view}`, { ...query, range: here().query.range });
}

/**
 * This view, with these choices changed. An empty one is taken away.
 * @param {Query} changes
 */
export function linkWith(changes) {
  const { view, query } = here();
  return withQuery(`#${view}`, { ...query, ...changes });
}

/** @param {Query} changes */
export function choose(changes) {
  location.hash = linkWith(changes);
}

/**
 * As `choose`, for typing, so that Back does not undo it a letter at a time.
 * @param {Query} changes
 */
export function amend(changes) {
  history.replaceState(null, "", linkWith(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * One of `options`' keys, whatever was typed into the URL.
 * @param {string | undefined} typed
 * @param {object} options
 * @param {string} usual
 */
export function oneOf(typed, options, usual) {
  return typed !== undefined && Object.hasOwn(options, typed) ? typed : usual;
}

/** @param {Place["query"]} query */
export function minutes(query) {
  return oneOf(query.range, RANGES, "5");
}

/** @param {string | undefined} typed */
export function pageNumber(typed) {
  return /^[1-9]\d{0,5}$/.test(typed ?? "") ? Number(typed) : 1;
}
