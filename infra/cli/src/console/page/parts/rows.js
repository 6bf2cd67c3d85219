// Which rows a table shows, and in what order, when someone is using it while its list changes.

/** Long enough to aim and click. A pointer or a focus that has been forgotten holds nothing up. */
const STILL_FOR_MS = 5000;

/**
 * @template Row
 * @typedef {object} Shown
 * @property {string} key
 * @property {Row} row
 * @property {boolean} [isGone] It has left the list, and `row` is the last that was known of it.
 * @property {symbol} [element] While this is the same, so is its element in the page.
 */

// Using one table holds them all, since a row that leaves one would move the tables below it.
let lastUsed = 0;
for (const use of ["pointermove", "pointerdown", "keydown", "keyup"]) {
  const noteUse = (/** @type {Event} */ { target }) => {
    if (target instanceof Element && target.closest("tbody")) lastUsed = Date.now();
  };
  addEventListener(use, noteUse, { passive: true });
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 * @returns {Shown<Row>[]}
 */
export function keyed(rows, keyOf) {
  const seen = new Map();
  return rows.map((row) => {
    const key = keyOf(row);
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return { key: `${key} ${seen.get(key)}`, row };
  });
}

/**
 * While someone is at work in a table no row comes, goes or moves, so that a click or a key lands on
 * the row that was meant. At other times the rows are in their true order.
 * @template Row
 * @param {Shown<Row>[]} wanted
 * @param {Shown<Row>[] | undefined} before Nothing, if this list has not been drawn yet.
 * @param {HTMLTableSectionElement | null} body What `before` was drawn as.
 */
export function toShow(wanted, before, body) {
  if (!before) return withElements(wanted, [], new Set());
  const present = new Map(wanted.map((it) => [it.key, it]));
  const updated = before.map((it) => ({ ...it, row: present.get(it.key)?.row ?? it.row, isGone: !present.has(it.key) }));
  if (Date.now() - lastUsed < STILL_FOR_MS || document.querySelector("tbody :active")) return updated;

  const inUse = keysInUse(body);
  const shown = [...wanted];
  for (const [place, it] of updated.entries()) {
    if (it.isGone && inUse.has(it.key)) shown.splice(place, 0, it);
  }
  return withElements(shown, updated, inUse);
}

/**
 * The row that has the keyboard, and those in which a selection begins and ends.
 * @param {HTMLTableSectionElement | null} body
 */
function keysInUse(body) {
  const selection = getSelection();
  const ends = selection?.isCollapsed === false ? [selection.anchorNode, selection.focusNode] : [];
  const rows = [...(body?.rows ?? [])].filter((row) => row.matches(":has(:focus-visible)") || ends.some((it) => row.contains(it)));
  return new Set(rows.map((row) => row.dataset.key));
}

/**
 * An element that is moved loses its selection, and in some browsers its focus. When two rows change
 * places Preact may move either, so the others pass those in use by being made anew.
 * @template Row
 * @param {Shown<Row>[]} shown
 * @param {Shown<Row>[]} before
 * @param {Set<unknown>} inUse
 * @returns {Shown<Row>[]}
 */
function withElements(shown, before, inUse) {
  const places = new Map(before.map((it, place) => [it.key, place]));
  const hasMoves = shown.flatMap((it) => places.get(it.key) ?? []).some((place, at, all) => place < all[at - 1]);
  const kept = hasMoves && inUse.size > 0 ? before.filter((it) => inUse.has(it.key)) : before;
  const elements = new Map(kept.map((it) => [it.key, it.element]));
  return shown.map((it) => ({ ...it, element: elements.get(it.key) ?? Symbol() }));
}
