// The frame around every view: where the person is, how fresh the figures are, and the fleet's controls.

import { Fragment, h, render } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAnswer } from "./asking.js";
import { lesserDoubts, staleness, troubles } from "./banners.js";
import { pauseAll, resumeAll } from "./controls/actions.js";
import { editLimits } from "./controls/forms.js";
import { keepTheKeyboardsPlace } from "./focus.js";
import { number } from "./format.js";
import { ageOf, doubt } from "./parts/freshness.js";
import { actions, banner, button, note, picker } from "./parts/widgets.js";
import { RANGES, linkTo, minutes, oneOf, usePlace } from "./place.js";
import { Events } from "./views/events.js";
import { Letters } from "./views/letters.js";
import { Overview } from "./views/overview.js";
import { Spend } from "./views/spend.js";
import { Tenant } from "./views/tenant.js";
import { Tenants } from "./views/tenants.js";
import { Timeline } from "./views/timeline.js";
import { Work } from "./views/work.js";

/**
 * One with no icon is not in the menu. `hasRange` is for those whose figures go by the time range.
 * @type {Record<string, { title: string, View: (props: ViewProps) => Child, icon?: string, hasRange?: boolean }>}
 */
const VIEWS = {
  overview: { title: "Overview", View: Overview, hasRange: true, icon: "M2 11h3l3-7 4 12 3-7h3" },
  work: { title: "Work", View: Work, icon: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 6v4l3 2" },
  tenants: { title: "Tenants", View: Tenants, hasRange: true, icon: "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z" },
  tenant: { title: "Tenant", View: Tenant, hasRange: true },
  spend: { title: "Spend", View: Spend, icon: "M4 17v-5M10 17V3M16 17V8" },
  events: { title: "Events", View: Events, icon: "M3 5h1M7 5h10M3 10h1M7 10h10M3 15h1M7 15h10" },
  letters: { title: "Dead letters", View: Letters, icon: "M3 4.5h14v11H3zM3 5.5l7 5.5 7-5.5" },
};

function Console() {
  const { view: typed, query } = usePlace();
  const name = oneOf(typed, VIEWS, "overview");
  const asked = useAnswer("overview", { minutes: minutes(query) });
  const [overview, { title, View, hasRange }] = [asked.answer, VIEWS[name]];
  // The browser may be on another machine, with another clock.
  const now = useClock() - (overview ? asked.answeredAt - overview.now : 0);

  const heading = useRef(/** @type {HTMLHeadingElement | null} */ (null));
  const shownView = useRef(name);
  useLayoutEffect(() => {
    if (shownView.current !== name) heading.current?.focus();
    shownView.current = name;
    document.title = [title, overview?.name, "Tidegate"].filter(Boolean).join(" · ");
  });

  const stale = staleness(asked, now);
  const doubts = stale ? [stale] : overview ? lesserDoubts(overview, now) : [];
  const banners = [...doubts, ...(overview ? troubles(overview) : [])];
  const [tone, word] = stale ? ["warn", "Stale"] : doubts.length > 0 ? ["warn", "Partly stale"] : overview?.fleet ? ["good", "Live"] : ["quiet", "Connecting"];
  const freshness = h("div", { class: "freshness" }, h("p", { class: tone }, word), note(ageOf("The counters", overview?.sources.counters, now)));
  const styles = [stale && "is-stale", overview && doubt(overview.sources.logs, now) && "has-stale-logs"];
  return h(
    Fragment,
    null,
    h("header", { class: "sidebar" }, brand(overview), menu(name, overview), freshness),
    h(
      "main",
      { class: styles.filter(Boolean).join(" ") },
      h("div", { class: "heading" }, h("h1", { ref: heading, tabindex: -1 }, title), controls(overview, hasRange && minutes(query))),
      h("div", { class: "banners" }, banners.map((it) => h(Fragment, { key: it[1] }, banner(...it)))),
      h(View, { query, overview, now }),
    ),
    query.event && h(Timeline, { key: query.event, id: query.event, now }),
    // Banners count seconds, so a screen reader is told only of their leads.
    h("div", { class: "unseen", role: "status" }, banners.map(([, lead]) => lead).join(" ")),
  );
}

/** Draws again each second, so that a request that hangs cannot leave the page looking live. */
function useClock() {
  const [, setTicks] = useState(0);
  useEffect(() => void setInterval(() => setTicks((it) => it + 1), 1000), []);
  return Date.now();
}

/** @param {Overview | undefined} overview */
function brand(overview) {
  return [
    h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Tidegate"),
    overview && h("p", { class: "stack" }, h("span", null, overview.is_local ? "On this machine" : "On AWS"), " ", h("strong", null, overview.name)),
  ];
}

/**
 * @param {string} current
 * @param {Overview | undefined} overview
 */
function menu(current, overview) {
  const letters = overview?.dead_letters;
  const count = letters && letters.count > 0 && h("span", { class: "count" }, number(letters.count), !letters.is_whole && "+");
  const links = Object.entries(VIEWS).map(
    ([name, { title, icon }]) =>
      icon &&
      h(
        "a",
        { href: linkTo(name), "aria-current": name === current ? "page" : undefined },
        h("svg", { viewBox: "0 0 20 20", "aria-hidden": true }, h("path", { d: icon })),
        `${title} `,
        name === "letters" && count,
      ),
  );
  return h("nav", { "aria-label": "Views" }, links);
}

/**
 * @param {Overview | undefined} overview
 * @param {string | false | undefined} range
 */
function controls(overview, range) {
  const isPaused = overview?.fleet?.paused;
  return actions(
    range && picker("Time range", RANGES, range, (chosen) => ({ range: chosen })),
    button("Limits", editLimits),
    button(isPaused ? "Resume all" : "Pause all", () => (isPaused ? resumeAll() : overview && pauseAll(overview)), { isOff: !overview }),
  );
}

keepTheKeyboardsPlace();
render(h(Console, null), /** @type {HTMLElement} */ (document.getElementById("frame")));
