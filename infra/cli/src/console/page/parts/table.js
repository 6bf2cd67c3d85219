// A table that can be drawn again each second under someone who is using it.

import { h } from "preact";
import { useRef } from "preact/hooks";
import { number } from "../format.js";
import { keyed, toShow } from "./rows.js";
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
  const last = useRef({ question, shown: /** @type {import("./rows.js").Shown<Row>[] | undefined} */ (undefined) });
  const wanted = keyed(rows, keyOf);
  const shown = toShow(wanted, last.current.question === question ? last.current.shown : undefined, body.current);
  last.current = { question, shown };
  if (shown.length === 0) return h("p", { class: "empty" }, wanted.length > 0 ? "New rows are held back." : ifEmpty);

  const heads = columns.map(({ head, style, sorting }) =>
    h("th", { scope: "col", class: style, "aria-sort": sorting?.order }, sorting ? button(head, sorting.choose, { style: "plain" }) : h("span", null, head)),
  );
  const cells = (/** @type {Row} */ row) => columns.map(({ head, cell, style }) => h("td", { class: style, "data-head": head }, cell(row)));
  const lines = shown.map(({ key, row, isGone, element }) => h("tr", { key: element, "data-key": key, class: isGone ? "is-gone" : undefined }, cells(row)));
  const isHeld = shown.length !== wanted.length || shown.some(({ key }, at) => key !== wanted[at]?.key);
  return h(
    "div",
    { class: "scroller" },
    h("table", null, h("thead", null, h("tr", null, heads)), h("tbody", { ref: body }, lines)),
    isHeld && h("p", { class: "note held", role: "status" }, "The rows that you are using are held, though the list has changed. One that is struck through has left it."),
  );
}

/**
 * The style sheet hides it beside an empty table. `total` cannot say when that is, since rows can be held.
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
  return h("div", { class: "footer pager" }, note(total > 0 ? extent : "None is left"), !(at === 1 && isLast) && turns);
}
