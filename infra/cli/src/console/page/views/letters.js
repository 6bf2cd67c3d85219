// The dead letters.

import { h } from "preact";
import { useState } from "preact/hooks";
import { get, post } from "../api.js";
import { useAnswer } from "../asking.js";
import { takeLetters } from "../controls/actions.js";
import { age, counted, number, sentence, time } from "../format.js";
import { orToast } from "../parts/dialogs.js";
import { doubt, reading } from "../parts/freshness.js";
import { pager, table } from "../parts/table.js";
import { actions, badge, banner, button, eventLink, searchBox, stack, tenantLink } from "../parts/widgets.js";
import { choose, pageNumber } from "../place.js";

const PAGE = 50;
const WORDS = { replay: { doing: "Replaying", done: "replayed" }, drop: { doing: "Dropping", done: "dropped" } };

/** @param {ViewProps} props */
export function Letters({ query, now }) {
  const search = query.search ?? "";
  const asked = useAnswer("letters", { search, page: pageNumber(query.page), size: PAGE });
  const pass = useAnswer("pass", {}).answer;
  // What was selected under one filter is never acted on under another.
  const [selection, setSelection] = useState({ search, ids: /** @type {Set<string>} */ (new Set()) });
  const selected = selection.search === search ? selection.ids : new Set();
  const select = (/** @type {Iterable<string>} */ ids) => setSelection({ search, ids: new Set(ids) });

  const selectAll = orToast(async () => select((await get("letters/matching", { search })).map(([id]) => id)));
  const take = (/** @type {Pass["task"]} */ task, /** @type {string} */ verb) => {
    const act = orToast(() => takeLetters(task, search, selected, () => select([])));
    return button(selected.size > 0 ? `${verb} ${number(selected.size)}` : verb, act, { isOff: selected.size === 0 || pass?.ended_at === null });
  };
  const toolbar = h(
    "div",
    { class: "toolbar" },
    searchBox("Filter by tenant, person, reason, error, id or permalink", search, (typed) => ({ search: typed, page: "" })),
    actions(
      button("Select all that match", selectAll),
      button("Select none", () => select([]), { isOff: selected.size === 0 }),
      take("replay", "Replay"),
      take("drop", "Drop"),
      button("Read again", orToast(() => post("letters"))),
    ),
  );
  const checkbox = (/** @type {Letter} */ { id }) => {
    const onChange = () => select(selected.has(id) ? [...selected].filter((it) => it !== id) : [...selected, id]);
    return h("input", { type: "checkbox", "aria-label": `Select ${id}`, checked: selected.has(id), disabled: asked.isForAnother, onChange });
  };
  /** @type {import("../parts/table.js").Column<Letter>[]} */
  const columns = [
    { head: "Letter", style: "lead id whole", cell: (it) => [checkbox(it), eventLink(it.event ?? it.id, it.id.slice(0, 14))] },
    { head: "Tenant", cell: (it) => tenantLink(it.tenant) },
    { head: "Person", style: "id", cell: (it) => it.person },
    { head: "Reason", cell: (it) => badge("bad", it.reason.replaceAll("_", " ")) },
    { head: "Age", style: "number", cell: (it) => age(it.age_seconds === null ? null : it.age_seconds * 1000) },
    { head: "Attempts", style: "number", cell: (it) => number(it.attempts) },
    { head: "Error", style: "long", cell: (it) => it.error },
  ];
  const freshness = asked.answer?.freshness;
  const isCurrent = Boolean(freshness && !freshness.is_outdated && !asked.isForAnother && !doubt(freshness, now, asked.error));
  const draw = (/** @type {Shelf} */ shelf) => [
    !shelf.is_whole && banner("warn", "This is not all of them.", `Only the first ${number(shelf.listed)} are listed, in order of tenant. tidegate dlq reaches the rest.`),
    shelf.on_their_way > 0 && banner("warn", `${number(shelf.on_their_way)} more ${shelf.on_their_way === 1 ? "is" : "are"} not listed yet.`, "No worker could take them in, and they are on the dead-letter queue. Read again collects them."),
    h(
      "section",
      { class: "card" },
      table({ columns, rows: shelf.page.rows, keyOf: (it) => it.id, ifEmpty: whyNone(shelf, isCurrent), question: asked.question }),
      pager(shelf.page, (page) => choose({ page })),
    ),
  ];
  return stack(pass && progress(pass), toolbar, reading("These letters", asked, now, draw));
}

/**
 * @param {Shelf} shelf
 * @param {boolean} isCurrent
 */
function whyNone({ listed, on_their_way, fault }, isCurrent) {
  if (!isCurrent) return "The last read had none to show, and is out of date.";
  if (listed === 0) return on_their_way > 0 ? "None is listed yet." : "There are no dead letters.";
  return fault ? sentence(fault) : `None of the ${counted(listed, "letter")} matches. A tenant or a person is matched only by its whole id.`;
}

/** @param {Pass} pass */
export function progress({ task, done, of, ended_at, problems }) {
  const words = WORDS[task];
  if (ended_at === null) {
    const bar = h("progress", { max: Math.max(of, done, 1), value: done, "aria-label": words.doing });
    return banner("info", `${words.doing}…`, `${number(done)} of ${number(of)}`, actions(bar, button("Stop", orToast(() => post("pass/stop")), { style: "small" })));
  }
  const again = task === "replay" ? "Any that fails again is a dead letter again." : "";
  const dismiss = button("Dismiss", orToast(() => post("pass/dismiss")), { style: "small" });
  return banner(problems.length > 0 ? "warn" : "good", `${counted(done, "dead letter")} ${words.done}.`, [`That was at ${time(ended_at)}.`, ...problems, again].join(" "), dismiss);
}
