// The feed of events, from the logs.

import { h } from "preact";
import { useAnswer } from "../asking.js";
import { duration, outcomeName, time, toneOf } from "../format.js";
import { pager, table } from "../parts/table.js";
import { badge, banner, button, eventLink, note, picker, searchBox, stack, tenantLink } from "../parts/widgets.js";
import { choose, oneOf, pageNumber } from "../place.js";

const REACHES = { recent: "Last 15 minutes", day: "Last 24 hours" };
const SEARCHING = "Searching the logs…";
/** A live list that has had no answer for so long is marked. */
const OVERDUE_MS = 5000;
/** Any change of filter goes back to the newest rows. */
const AFRESH = { page: "", until: "" };

/** @type {import("../parts/table.js").Column<EventRow>[]} */
const COLUMNS = [
  { head: "Time", style: "whole", cell: (row) => h("time", { datetime: row.timestamp, title: row.timestamp }, time(row.timestamp)) },
  { head: "Outcome", cell: (row) => badge(toneOf(row.outcome), outcomeName(row.outcome)) },
  { head: "Event", cell: (row) => row.event && eventLink(row.event, row.kind ?? "event") },
  { head: "Tenant", cell: (row) => tenantLink(row.tenant) },
  { head: "Person", style: "id", cell: (row) => row.person },
  { head: "Wait", style: "number", cell: (row) => row.wait_ms !== null && duration(row.wait_ms) },
  { head: "Run", style: "number", cell: (row) => row.run_ms !== null && duration(row.run_ms) },
  { head: "Why", style: "long", cell: (row) => [row.reason, row.error].filter(Boolean).join(": ") || null },
];

/** @param {ViewProps} props */
export function Events({ query, overview }) {
  const [reach, until] = [oneOf(query.reach, REACHES, "recent"), /^\d{1,15}$/.test(query.until ?? "") ? query.until : ""];
  const isSearch = reach === "day";
  const filters = { tenant: query.tenant, person: query.person, outcome: query.outcome };
  const asked = useAnswer("events", { ...filters, whole_day: isSearch, until, page: pageNumber(query.page) }, { once: isSearch || undefined });
  const { answer: found, error, isForAnother } = asked;

  const outcomes = Object.fromEntries([...(overview?.outcomes ?? []), query.outcome ?? ""].map((it) => [it, outcomeName(it)]));
  const toolbar = h(
    "div",
    { class: "toolbar" },
    searchBox("A tenant's whole id", query.tenant, (tenant) => ({ tenant, ...AFRESH })),
    searchBox("A person's id", query.person, (person) => ({ person, ...AFRESH })),
    picker("Outcome", Object.assign({ "": "", failures: "" }, outcomes, { "": "Any outcome", failures: "Any failure" }), query.outcome ?? "", (outcome) => ({ outcome, ...AFRESH })),
    picker("Time range", REACHES, reach, (chosen) => ({ reach: chosen, ...AFRESH })),
    finder(),
  );
  const isOverdue = found && !isSearch && !isForAnother && Date.now() - asked.answeredAt > OVERDUE_MS;
  const why = error ?? (isOverdue && "An answer is overdue.");
  return stack(
    toolbar,
    why && banner("warn", found ? "These events are stale." : "The events could not be read.", why),
    !error && !found && h("p", { class: "empty card", role: "status" }, isSearch ? SEARCHING : "The logs have not been read yet."),
    found && h("div", { class: why || isForAnother ? "is-stale" : "from-logs" }, feed(found, asked, isSearch, Boolean(until))),
  );
}

/**
 * @param {Feed} feed
 * @param {Asked<unknown>} asked
 * @param {boolean} isSearch
 * @param {boolean} isHeld
 */
function feed({ page, has_more, from, until, is_cut_short }, { question, isForAnother }, isSearch, isHeld) {
  const start = `${time(from)}${is_cut_short ? ", which is as far back as could be read" : ""}`;
  const extent = isSearch || isHeld ? `From ${start}, up to ${time(until)}. This list is not live.` : `Live, since ${start}. The logs can be late.`;
  const hold = isHeld ? button("Show the newest", () => choose(AFRESH), { style: "small" }) : !isSearch && button("Hold still", () => choose({ until }), { style: "small" });
  if (!isSearch && until < from) {
    const search = button("Search the logs for it", () => choose({ reach: "day" }), { style: "small" });
    return banner("info", "This list is older than what the console keeps.", `It was held at ${time(until)}.`, [search, hold]);
  }
  const keyOf = (/** @type {EventRow} */ row) => [row.timestamp, row.event, row.outcome].join(" ");
  return h(
    "section",
    { class: "card" },
    h("div", { class: "heading" }, isForAnother ? h("p", { class: "note", role: "status" }, SEARCHING) : note(extent), hold),
    // Later pages are of the list as it stood, or new events would push rows from each to the next.
    pager(page, (to) => choose({ page: to, until }), has_more),
    table({ columns: COLUMNS, rows: page.rows, keyOf, ifEmpty: "No events match.", question }),
  );
}

function finder() {
  const label = "Find an id or a permalink";
  const onSubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    choose({ event: String(new FormData(/** @type {HTMLFormElement} */ (event.currentTarget)).get("id")).trim() });
  };
  return h("form", { class: "finder", onSubmit }, h("input", { type: "search", name: "id", placeholder: label, "aria-label": label, required: true }));
}
