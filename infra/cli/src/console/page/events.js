// The feed of events.

import { askForRefresh, get } from "./api.js";
import { orToast } from "./dialogs.js";
import { badge, button, element, fill, noButtonIsPressed, table } from "./dom.js";
import { cause, duration, outcomeName, time, toneOf } from "./format.js";
import { showTimeline } from "./timeline.js";

/** @type {import("./dom.js").Column<EventRow>[]} */
const COLUMNS = [
  { head: "Time", cell: (row) => element("time", { datetime: row.timestamp, title: row.timestamp }, time(row.timestamp)) },
  { head: "Outcome", cell: (row) => badge(toneOf(row.outcome), outcomeName(row.outcome)) },
  {
    head: "Event",
    cell: ({ event, kind, timestamp, outcome }) =>
      event && button(kind ?? "event", () => showTimeline(event), { class: "plain link", title: event, "data-key": `${event} ${timestamp} ${outcome}` }),
  },
  { head: "Tenant", style: "id", cell: (row) => row.tenant },
  { head: "Person", style: "id wide-only", cell: (row) => row.person },
  { head: "End of its id", style: "id note wide-only", cell: (row) => row.event?.slice(-17) },
  { head: "Wait", style: "number wide-only", cell: (row) => duration(row.wait_ms) },
  { head: "Run", style: "number wide-only", cell: (row) => duration(row.run_ms) },
  { head: "Why", style: "long wide-only", cell: (row) => [row.reason, row.error].filter(Boolean).join(": ") },
];

/** @returns {View} */
export function eventsView() {
  // The rows stand still while they are being read, and while they are a search's.
  let [isSearch, mustRedraw] = [false, true];
  const goLive = () => {
    [isSearch, mustRedraw] = [false, true];
    askForRefresh();
  };
  const tenant = element("input", { type: "search", placeholder: "Tenant, such as slack:T123", "aria-label": "Tenant", oninput: goLive });
  const outcome = element("select", { "aria-label": "Outcome", onchange: goLive }, element("option", { value: "" }, "Any outcome"));
  const id = element("input", { type: "search", placeholder: "Find an id or a permalink", "aria-label": "Find an id or a permalink", required: true });
  const find = (/** @type {Event} */ event) => {
    event.preventDefault();
    showTimeline(id.value);
  };
  const [rows, note] = [element("div", { class: "scroller" }), element("p", { class: "note" })];
  const filters = () => ({ tenant: tenant.value.trim(), outcome: outcome.value });
  const draw = (/** @type {EventRow[]} */ found, /** @type {string} */ ifEmpty) => fill(rows, table(COLUMNS, found.toReversed(), ifEmpty));

  async function searchTheDay() {
    [isSearch, note.textContent, further.textContent] = [true, "Searching the logs…", "Back to live"];
    const found = await get("events", { ...filters(), whole_day: true }).catch((failure) => {
      goLive();
      throw failure;
    });
    if (!isSearch) return;
    draw(found.rows, "No events match.");
    const extent = found.reached ? `since ${time(found.reached)}, which is as far as could be read` : "in the last 24 hours";
    note.textContent = `${found.has_more ? "The newest" : "All"} that match ${extent}. This list is not live.`;
  }
  const further = button("", orToast(async () => (isSearch ? goLive() : searchTheDay())), { class: "small" });
  const toolbar = element("div", { class: "toolbar" }, tenant, outcome, element("form", { class: "finder", onsubmit: find }, id));

  return {
    title: "Events",
    root: element("section", { class: "card" }, toolbar, element("div", { class: "footer" }, note, further), rows),
    hasSpan: false,
    open(query) {
      tenant.value = query.get("tenant") ?? "";
      [isSearch, mustRedraw] = [false, true];
    },
    async refresh(overview) {
      if (outcome.length === 1) outcome.append(...overview.outcomes.map((value) => element("option", { value }, outcomeName(value))));
      if (isSearch) return;
      further.textContent = "Search the last 24 hours";
      if (!mustRedraw && (rows.matches(":has(:focus-visible, tbody:hover)") || document.querySelector("dialog"))) {
        note.textContent = "The list stands still while you are in it.";
        return;
      }
      mustRedraw = false;
      const found = await get("events", filters()).catch(cause);
      await noButtonIsPressed();
      if (isSearch) return;
      if (typeof found === "string") draw([], found);
      else draw(found.rows, "No recent events match.");
      note.textContent = "The last 15 minutes, newest first.";
    },
  };
}
