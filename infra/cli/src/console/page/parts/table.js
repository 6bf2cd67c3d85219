// A table that can be drawn again each second under someone who is using it.

import { h } from "preact";
import { useRef } from "preact/hooks";
import { number } from "../format.js";
import { actions, button, note } from "./widgets.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} head On a narrow screen, it is put before each cell.
 * @property {(row: Row) => Child} cell
 * @property {string} [style]
 * @property {{ order: "ascending" | "descending" | undefined, choose: () => unknown }} [sorting]
 */

/**
 * @template Row
 * @typedef {object} Listing
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {(row: Row) => string} keyOf
 * @property {string} ifEmpty
 * @property {string} [question] When this changes, the rows are another list's.
 */

/**
 * @template Row
 * @typedef {object} Shown
 * @property {string} key
 * @property {Row} row
 * @property {boolean} [isGone] It has left the list, and is kept because it is in use.
 * @property {symbol} [element] While this is the same, so is its element in the page.
 */

/**
 * @template Row
 * @param {Listing<Row>} listing
 */
export function table(listing) {
  return h(Table, /** @type {Listing<any>} */ (listing));
}

/**
 * @template Row
 * @param {Listing<Row>} listing
 */
function Table({ columns, rows, keyOf, ifEmpty, question }) {
  const body = useRef(/** @type {HTMLTableSectionElement | null} */ (null));
  const last = useRef({ question, shown: /** @type {Shown<Row>[]} */ ([]) });
  const wanted = keyed(rows, keyOf);
  const inUse = last.current.question === question ? keysInUse(body.current) : [];
  const before = last.current.shown;
  const shown = withElements(aroundThoseInUse(wanted, before, inUse), before, inUse);
  last.current = { question, shown };
  if (shown.length === 0) return h("p", { class: "empty" }, ifEmpty);

  const heads = columns.map(({ head, style, sorting }) =>
    h("th", { scope: "col", class: style, "aria-sort": sorting?.order }, sorting ? button(head, sorting.choose, { style: "plain" }) : h("span", null, head)),
  );
  const cells = (/** @type {Row} */ row) => columns.map(({ head, cell, style }) => h("td", { class: style, "data-head": head }, cell(row)));
  const lines = shown.map(({ key, row, isGone, element }) => h("tr", { key: element, "data-key": key, class: isGone ? "is-gone" : undefined }, cells(row)));
  const isHeld = shown.some(({ key }, at) => key !== wanted[at]?.key);
  return h(
    "div",
    { class: "scroller" },
    h("table", null, h("thead", null, h("tr", null, heads)), h("tbody", { ref: body }, lines)),
    isHeld && h("div", { class: "footer" }, note("A row keeps its place while you are in it. One that is struck through has left the list.")),
  );
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 * @returns {Shown<Row>[]}
 */
function keyed(rows, keyOf) {
  const seen = new Map();
  return rows.map((row) => {
    const key = keyOf(row);
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return { key: `${key} ${seen.get(key)}`, row };
  });
}

/**
 * The rows that have the keyboard, a pressed button or selected text.
 * @param {HTMLTableSectionElement | null} body
 */
function keysInUse(body) {
  const selection = getSelection();
  const isSelected = (/** @type {Node} */ row) => selection?.isCollapsed === false && selection.containsNode(row, true);
  const rows = [...(body?.rows ?? [])].filter((row) => row.matches(":has(:focus-visible), :active") || isSelected(row));
  return rows.map((row) => row.dataset.key);
}

/**
 * A row that is in use keeps its place, with its new figures. The others go where they rank, so a
 * selection that someone has forgotten cannot hold a flood at the bottom of the list.
 * @template Row
 * @param {Shown<Row>[]} wanted
 * @param {Shown<Row>[]} before
 * @param {unknown[]} inUse
 */
function aroundThoseInUse(wanted, before, inUse) {
  const present = new Map(wanted.map((it) => [it.key, it]));
  const shown = wanted.filter((it) => !inUse.includes(it.key));
  for (const [place, it] of before.entries()) {
    if (inUse.includes(it.key)) shown.splice(place, 0, present.get(it.key) ?? { ...it, isGone: true });
  }
  return shown;
}

/**
 * An element that is moved loses its selection, its focus and a press that is under way, and when two
 * rows change places Preact may move either. So while any is in use, the others move by being made anew.
 * @template Row
 * @param {Shown<Row>[]} shown
 * @param {Shown<Row>[]} before
 * @param {unknown[]} inUse
 */
function withElements(shown, before, inUse) {
  const elements = new Map(before.map((it) => [it.key, it.element]));
  return shown.map((it, place) => {
    const keepsIts = inUse.length === 0 || inUse.includes(it.key) || before[place]?.key === it.key;
    return { ...it, element: (keepsIts && elements.get(it.key)) || Symbol() };
  });
}

/**
 * @param {Page<unknown>} page
 * @param {(page: number) => unknown} turnTo
 * @param {boolean} [hasMore] Than its `total`.
 */
export function pager({ number: at, size, total }, turnTo, hasMore = false) {
  const extent = `${number((at - 1) * size + 1)}–${number(Math.min(at * size, total))} of ${hasMore ? "more than " : ""}${number(total)}`;
  const isLast = at * size >= total && !hasMore;
  const turns = actions(
    button("Previous", () => turnTo(at - 1), { style: "small", isOff: at === 1 }),
    button("Next", () => turnTo(at + 1), { style: "small", isOff: isLast }),
  );
  return total > 0 && h("div", { class: "footer" }, note(extent), !(at === 1 && isLast) && turns);
}
