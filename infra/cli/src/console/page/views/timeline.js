// One event's timeline, in a drawer over any view.

import { h } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { post } from "../api.js";
import { useAnswer } from "../asking.js";
import { cancelEvent, takeLetters } from "../controls/actions.js";
import { cause, money, outcomeName, sentence, time, toneOf } from "../format.js";
import { Dialog, orToast } from "../parts/dialogs.js";
import { reading } from "../parts/freshness.js";
import { actions, badge, banner, button, card, eventLink, factList, note, stack } from "../parts/widgets.js";
import { choose, linkTo } from "../place.js";
import { progress } from "./letters.js";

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
 * It searches the logs, so it is read when it opens and when the person asks, and says when that was.
 * @param {{ id: string, now: number }} props `id` is any that `tidegate explain` takes.
 */
export function Timeline({ id, now }) {
  const [reads, setReads] = useState(0);
  const [refresh, close] = [() => setReads((it) => it + 1), () => choose({ event: "" })];
  const { answer, error, answeredAt, isForAnother } = useAnswer("explain", { id }, { once: reads });
  const records = answer?.records ?? [];
  const nothing = records.length === 0 && "No worker has left a record of it, and the last day's logs have nothing. ";
  const standing = isForAnother ? "Searching…" : answer && [nothing, answer.caveat && `${sentence(answer.caveat)} `, `As of ${time(answeredAt)}.`];
  return h(
    Dialog,
    { title: "Timeline", style: "drawer", closedby: "any", onClose: close },
    stack(
      h("div", { class: "heading" }, h("h2", null, "Timeline"), actions(button("Refresh", refresh, { style: "small" }), button("Close", close, { style: "small" }))),
      h("p", { class: error ? "error" : "note", role: "status" }, error ?? standing),
      records.map((record) => history(record, records.length > 1, refresh)),
      // A message that could not be read has a letter, and no record.
      answer && records.length <= 1 && h(ItsLetters, { event: records[0]?.event, id, now, refresh }),
    ),
  );
}

/**
 * @param {EventHistory} history
 * @param {boolean} isOneOfMany
 * @param {() => void} refresh
 */
function history({ event, person, budgets, outcome, state, waiting_for, can_be_cancelled, attempts, last_error, batched_into, timeline }, isOneOfMany, refresh) {
  const facts = factList([
    ["Event", h("code", null, isOneOfMany ? eventLink(event, event) : event)],
    ["Person", person && h("code", null, person)],
    ["State", outcome ? badge(toneOf(outcome), outcomeName(outcome)) : sentence(state)],
    ["Attempts", String(attempts)],
    ["Last error", last_error],
    ["Spend", budgets.map((it) => `${it.budget.replace("_spend", "")}: ${money(it.spent)} of ${money(it.limit)}${it.state === "gone" ? ", gone" : ""}`).join("; ")],
    ["Ran with", batched_into && h("code", null, eventLink(batched_into, batched_into))],
  ]);
  const steps = timeline.map(({ timestamp, step, outcome, what }) =>
    h("li", { class: outcome ? toneOf(outcome) : (STEP_TONES[step] ?? "quiet") }, h("span", null, what), h("time", { class: "note", datetime: timestamp, title: timestamp }, time(timestamp))),
  );
  const cancel = can_be_cancelled && button("Cancel it", () => cancelEvent(event, `from ${person ?? "no known person"}`, refresh), { style: "small" });
  return stack(h("div", { class: "card" }, facts), h("ol", { class: "timeline" }, steps), waiting_for && banner("info", "Waiting for", `${waiting_for}.`, cancel));
}

/** @param {{ event: string | undefined, id: string, now: number, refresh: () => void }} props */
function ItsLetters({ event, id, now, refresh }) {
  const search = event ?? id;
  const asked = useAnswer("letters", { search, page: 1, size: 10 });
  const [hasReplayed, setHasReplayed] = useState(false);
  const pass = useAnswer("pass", {}).answer;
  useLayoutEffect(() => void (hasReplayed && pass?.ended_at && refresh()), [pass?.ended_at, hasReplayed]);
  const letter = (/** @type {Letter} */ it) => {
    const replay = orToast(() => takeLetters("replay", search, new Set([it.id]), () => setHasReplayed(true)));
    const controls = actions(h("a", { href: linkTo("letters", { search: it.id }) }, "Show the letter"), button("Replay", replay, { style: "small" }));
    const facts = factList([["Letter", h("code", null, it.id)], ["Reason", badge("bad", it.reason.replaceAll("_", " "))], ["Error", it.error]]);
    return h("div", { key: it.id }, card("Its dead letter", controls, facts, h(Body, { id: it.id })));
  };
  const draw = (/** @type {Shelf} */ { page }) => page.rows.filter((it) => (event ? it.event === event : it.id === id || it.event === id)).map(letter);
  return stack(hasReplayed && pass && progress(pass), reading("The dead letters", asked, now, draw));
}

/** @param {{ id: string }} props */
function Body({ id }) {
  const [shown, setShown] = useState(/** @type {Child} */ (null));
  function show() {
    setShown(note("Fetching it…"));
    post("letters/body", { id }).then(
      (body) => setShown(h("pre", null, body)),
      (failure) => setShown(h("p", { class: "error" }, cause(failure))),
    );
  }
  const ask = actions(button("Show the request's body", show, { style: "small" }), note("It holds users' text, and can hold secrets."));
  return h("div", { class: "footer" }, stack(ask, h("div", { "aria-live": "polite" }, shown)));
}
