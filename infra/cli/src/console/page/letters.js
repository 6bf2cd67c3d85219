// The dead letters. There can be thousands, so they are listed only when a person asks.

import { askForRefresh, get, send } from "./api.js";
import { ask, orToast } from "./dialogs.js";
import { badge, banner, button, element, fill, noButtonIsPressed, pager, table } from "./dom.js";
import { cause, counted, duration, number, time } from "./format.js";
import { showTimeline } from "./timeline.js";

const PAGE = 50;
const WORDS = {
  list: { doing: "Reading", done: "read" },
  replay: { doing: "Replaying", done: "replayed" },
  drop: { doing: "Dropping", done: "dropped" },
};

/** @returns {View} */
export function lettersView() {
  /** @type {Answers["letters"]} */
  let listing = { letters: [], read_at: null };
  /** @type {Set<string>} */
  const selected = new Set();
  let [offset, isBusy, mustLoad, wasOpened, countedNow] = [0, false, true, false, 0];

  const label = "Filter by tenant, reason, error or id";
  const search = element("input", { type: "search", placeholder: label, "aria-label": label, oninput: () => turnTo(0) });
  const [passing, actions] = [element("div", { class: "banners" }), element("div", { class: "actions" })];
  const [rows, footer] = [element("div", { class: "scroller" }), element("div", { class: "footer" })];

  function matching() {
    const plain = (/** @type {string} */ text) => text.trim().toLowerCase().replaceAll("_", " ");
    return listing.letters.filter((it) => plain([it.id, it.event, it.reason, it.error].join(" ")).includes(plain(search.value)));
  }

  /** @param {number} to */
  function turnTo(to) {
    offset = to;
    draw();
  }

  /**
   * @param {Pass["task"]} task
   * @param {string[]} [ids]
   */
  async function start(task, ids = []) {
    await send("POST", "letters/pass", { task, ids });
    mustLoad = true;
    askForRefresh();
  }

  /**
   * @param {"replay" | "drop"} task
   * @param {string[]} ids
   */
  function confirm(task, ids) {
    const [verb, effect] =
      task === "drop" ? ["Drop", "They are deleted for good, and will never run."] : ["Replay", "Each is admitted again with fresh attempts, as the limits have room."];
    const what = `${verb} ${counted(ids.length, "dead letter")}`;
    ask({ title: `${what}?`, verb: what, isGrave: task === "drop", act: () => start(task, ids) }, element("p", {}, effect));
  }

  /**
   * @param {string} name
   * @param {Letter[]} letters
   */
  function checkbox(name, letters) {
    const checked = letters.every((it) => selected.has(it.id));
    const onchange = () => {
      for (const { id } of letters) selected[checked ? "delete" : "add"](id);
      draw();
    };
    return element("input", { type: "checkbox", "aria-label": name, "data-key": name, checked, onchange });
  }

  function draw() {
    const all = matching();
    // A letter that the filter hides is never acted on.
    const ids = all.map((it) => it.id).filter((id) => selected.has(id));
    offset = offset < all.length ? offset : 0;
    const action = (/** @type {string} */ key, /** @type {string} */ label, /** @type {boolean} */ can, /** @type {() => unknown} */ act) =>
      button(label, () => can && act(), { "data-key": key, "aria-disabled": String(!can) });
    const [count, canAct] = [ids.length > 0 ? ` ${number(ids.length)}` : "", ids.length > 0 && !isBusy];
    fill(
      actions,
      action("read", "Read again", !isBusy, orToast(() => start("list"))),
      action("replay", `Replay${count}`, canAct, () => confirm("replay", ids)),
      action("drop", `Drop${count}`, canAct, () => confirm("drop", ids)),
    );
    const age = (/** @type {Letter} */ it) => (it.age_seconds === null ? null : it.age_seconds * 1000 + Date.now() - (listing.read_at ?? Date.now()));
    /** @type {import("./dom.js").Column<Letter>[]} */
    const columns = [
      { head: checkbox("Select all that match", all), cell: (it) => checkbox(`Select ${it.id}`, [it]) },
      { head: "Letter", cell: (it) => button(it.id.slice(0, 14), () => showTimeline(it.event ?? it.id, bodyOnRequest(it)), { class: "plain link id", "data-key": it.id }) },
      { head: "Tenant", style: "id", cell: (it) => it.tenant },
      { head: "Reason", cell: (it) => badge("bad", it.reason.replaceAll("_", " ")) },
      { head: "Age", style: "number wide-only", cell: (it) => duration(age(it)) },
      { head: "Attempts", style: "number wide-only", cell: (it) => number(it.attempts) },
      { head: "Error", style: "long wide-only", cell: (it) => it.error },
    ];
    const ifEmpty = listing.read_at === null ? "They have not been read yet." : listing.letters.length > 0 ? "No letter matches." : "There were no dead letters.";
    fill(rows, table(columns, all.slice(offset, offset + PAGE), ifEmpty));
    const read = listing.read_at === null ? "" : `, as read at ${time(listing.read_at)}`;
    const since = countedNow === listing.letters.length ? "" : `. There are now ${number(countedNow)}.`;
    fill(footer, ...pager({ offset, size: PAGE, total: all.length, what: `${all.length === 1 ? "letter" : "letters"}${read}${since}` }, turnTo));
  }

  return {
    title: "Dead letters",
    root: element(
      "div",
      { class: "stack-of" },
      passing,
      element("section", { class: "card" }, element("div", { class: "toolbar" }, search, element("span", { class: "spacer wide-only" }), actions), rows, footer),
    ),
    hasSpan: false,
    open() {
      [wasOpened, mustLoad] = [true, true];
    },
    async refresh({ fleet }) {
      const pass = await get("letters/pass");
      [isBusy, countedNow] = [pass !== null && !pass.is_over, fleet?.dead_letters ?? 0];
      if (mustLoad && !isBusy) listing = await get("letters");
      mustLoad = isBusy;
      const isBehind = listing.read_at === null || listing.letters.length !== countedNow;
      // A new pass would replace the account of what the last one left.
      const leftSome = pass !== null && pass.task !== "list" && pass.problems.length > 0;
      if (wasOpened && isBehind && !isBusy && !leftSome) await start("list");
      wasOpened = false;
      await noButtonIsPressed();
      fill(passing, pass && progress(pass));
      draw();
    },
  };
}

/** @param {Pass} pass */
function progress({ task, done, of, is_over, problems }) {
  const words = WORDS[task];
  if (!is_over) {
    const bar = element("progress", { ...(task === "list" ? {} : { max: Math.max(of, done, 1), value: done }), "aria-label": words.doing });
    const stop = button("Stop", orToast(() => send("DELETE", "letters/pass")), { class: "small", "data-key": "stop" });
    return banner("info", `${words.doing}…`, task === "list" ? number(done) : `${number(done)} of ${number(of)}`, element("div", { class: "actions spacer" }, bar, stop));
  }
  const lead = `${counted(done, "dead letter")} ${words.done}.`;
  return problems.length > 0 ? banner("warn", lead, problems.join(" ")) : task !== "list" && banner("good", lead, "");
}

/** @param {Letter} letter */
function bodyOnRequest({ id }) {
  const place = element("div", { "aria-live": "polite" });
  async function show() {
    fill(place, element("p", { class: "note" }, "Fetching it from the queue…"));
    try {
      fill(place, element("pre", {}, await send("POST", "letters/body", { id })));
    } catch (failure) {
      fill(place, element("p", { class: "error" }, cause(failure)));
    }
  }
  const warning = element("p", { class: "note" }, "It holds users' text, and can hold secrets.");
  return element("div", { class: "stack-of" }, element("div", { class: "actions" }, button("Show the request's body", show, { class: "small" }), warning), place);
}
