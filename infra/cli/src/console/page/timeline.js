// One event's timeline, in a drawer.

import { get } from "./api.js";
import { openDialog } from "./dialogs.js";
import { badge, banner, button, element, fill } from "./dom.js";
import { cause, outcomeName, sentence, time, toneOf } from "./format.js";

/** @type {Record<string, Tone>} */
const STEP_TONES = {
  admitted: "info",
  unparked: "info",
  replayed: "violet",
  run_ended: "good",
  run_failed: "bad",
  dead_letter: "bad",
  put_off: "warn",
  run_handed_back: "info",
  not_told: "bad",
  budget_warning: "warn",
  would_reject: "warn",
};

/**
 * @param {string} id Any that `tidegate explain` takes.
 * @param {Child} [more] Goes at the end.
 */
export function showTimeline(id, more) {
  const content = element("div", { class: "stack-of", "aria-live": "polite" }, element("p", { class: "note" }, "Searching…"));
  async function load() {
    try {
      const { records, caveat } = await get("explain", { id });
      const nothing = "No worker has left a record of it, and the last day's logs have nothing.";
      const notes = [records.length === 0 && nothing, caveat && sentence(caveat), `As of ${time(Date.now())}.`];
      fill(content, ...records.map(history), element("p", { class: "note" }, notes.filter(Boolean).join(" ")));
    } catch (failure) {
      fill(content, element("p", { class: "error" }, cause(failure)));
    }
  }
  const actions = element("div", { class: "actions" }, button("Refresh", load, { class: "small" }), button("Close", () => drawer.close(), { class: "small" }));
  const heading = element("div", { class: "heading" }, element("h2", {}, "Timeline"), actions);
  const drawer = openDialog("Timeline", "drawer", element("div", { class: "stack-of" }, heading, content, more));
  drawer.setAttribute("closedby", "any");
  load();
}

/** @param {EventHistory} history */
function history({ event, person, budgets, outcome, state, waiting_for, attempts, last_error, batched_into, timeline }) {
  /** @type {[string, Child][]} */
  const facts = [
    ["Event", element("code", {}, event)],
    ["Person", person && element("code", {}, person)],
    ["State", outcome ? badge(toneOf(outcome), outcomeName(outcome)) : sentence(state)],
    ["Attempts", String(attempts)],
    ["Last error", last_error],
    ["Spend", budgets.map((it) => `${it.budget.replace("_spend", "")}: ${it.spent} of ${it.limit}${it.state === "gone" ? ", gone" : ""}`).join("; ")],
    ["Ran with", batched_into && element("code", {}, batched_into)],
  ];
  const steps = timeline.map(({ timestamp, step, outcome, what }) =>
    element(
      "li",
      { class: outcome ? toneOf(outcome) : (STEP_TONES[step] ?? "quiet") },
      element("span", {}, what),
      element("time", { class: "note", datetime: timestamp, title: timestamp }, time(timestamp)),
    ),
  );
  return element(
    "div",
    { class: "stack-of" },
    element("dl", { class: "facts card" }, ...facts.flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []))),
    element("ol", { class: "timeline" }, ...steps),
    waiting_for && banner("info", "Waiting for", `${waiting_for}.`),
  );
}
