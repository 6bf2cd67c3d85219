// Chooses the view, keeps it fresh, and says when it is not.

import { get, minutes, takeToken } from "./api.js";
import { banner, button, byId, fill, noButtonIsPressed } from "./dom.js";
import { eventsView } from "./events.js";
import { editLimits, fleetBanners, togglePause } from "./fleet.js";
import { cause, duration, number, sentence } from "./format.js";
import { lettersView } from "./letters.js";
import { overviewView } from "./overview.js";
import { tenantsView } from "./tenants.js";

const POLL_MS = 1000;
const PATIENCE_MS = 10_000;
/** Each read of a deployed stack is paid for, so a page that no one is using makes none. */
const SLEEP_AFTER_MS = 30 * 60_000;

/** @type {Record<string, View>} */
const views = { overview: overviewView(), tenants: tenantsView(), events: eventsView(), letters: lettersView() };
let view = views.overview;
/** @type {Overview | undefined} */
let overview;
/** @type {string | undefined} */
let failure;
let [lastUsed, answeredAt, isRefreshing, isWanted] = [Date.now(), 0, false, false];

function isAsleep() {
  return Date.now() - lastUsed > SLEEP_AFTER_MS;
}

/** One at a time, so that an older answer never overwrites a newer one. */
async function refresh() {
  isWanted = isRefreshing;
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    overview = await get("overview", { minutes: minutes() }, AbortSignal.timeout(PATIENCE_MS));
    answeredAt = Date.now();
    await view.refresh(overview);
    failure = undefined;
  } catch (error) {
    failure = cause(error);
  }
  await noButtonIsPressed();
  isRefreshing = false;
  drawFrame();
  if (isWanted) refresh();
}

/**
 * Why the figures from one source cannot be trusted, if they cannot.
 * @param {Freshness} source
 */
function staleness({ read_at, error, every_ms }) {
  if (read_at === null) return error && sentence(error);
  // The browser may be on another machine, with another clock.
  const age = (overview?.now ?? read_at) - read_at + Date.now() - answeredAt;
  const isOld = age > 2 * every_ms + PATIENCE_MS;
  return (error || failure || isOld) && `They were read ${duration(age)} ago. ${error ? sentence(error) : (failure ?? "The stack is slow to answer.")}`;
}

function drawFrame() {
  const [counters, logs] = overview ? [overview.counters, overview.logs].map(staleness) : [failure];
  const [isStale, fleet] = [Boolean(isAsleep() || counters || (failure && !logs)), overview?.fleet];
  fill(
    byId("banners"),
    isAsleep()
      ? banner("warn", "These figures are stale.", "Reading stopped after half an hour with no one here.", button("Wake up", refresh, { class: "small" }))
      : isStale && banner("warn", overview ? "These figures are stale." : "There are no figures.", counters || String(failure)),
    !isStale && logs && banner("warn", "Events, rejections and waits are stale.", logs),
    overview?.traffic?.complete === false && banner("warn", "Some events are left out.", "They came faster than the logs could be read, so the counts are too low."),
    ...(overview ? fleetBanners(overview) : []),
  );
  // Banners count seconds, so a screen reader is told only when their leads change.
  const leads = [...byId("banners").querySelectorAll("strong")].map((it) => it.textContent).join(" ");
  if (byId("announcer").textContent !== leads) byId("announcer").textContent = leads;

  document.body.classList.toggle("is-stale", isStale);
  const [tone, word] = isStale ? ["warn", "Stale"] : logs ? ["warn", "Partly stale"] : fleet ? ["good", "Live"] : ["quiet", "Connecting"];
  Object.assign(byId("freshness"), { className: `freshness ${tone}`, textContent: word });
  if (!overview) return;
  document.title = `${view.title} · ${overview.name} · Tidegate`;
  byId("stack-name").textContent = overview.name;
  byId("stack-kind").textContent = overview.is_local ? "On this machine" : "On AWS";
  byId("letter-count").textContent = fleet?.dead_letters ? number(fleet.dead_letters) : "";
  byId("pause").textContent = fleet?.paused ? "Resume all" : "Pause all";
}

function route() {
  takeToken();
  const [typed, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(views, typed) ? typed : "overview";
  view = views[name];
  view.open?.(new URLSearchParams(query));
  fill(byId("view"), view.root);
  byId("title").textContent = view.title;
  byId("span").hidden = !view.hasSpan;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === `#${name}` ? "page" : null;
  refresh();
}

function poll() {
  if (!document.hidden && !isAsleep() && !isRefreshing) refresh();
  // A request that hangs must not leave the page looking live.
  else noButtonIsPressed().then(drawFrame);
}

for (const use of ["pointermove", "pointerdown", "keydown", "wheel"]) addEventListener(use, () => (lastUsed = Date.now()), { passive: true });
addEventListener("refresh", refresh);
addEventListener("hashchange", () => {
  route();
  byId("title").focus();
});
byId("span").addEventListener("change", refresh);
byId("limits").addEventListener("click", () => overview?.fleet && editLimits(overview.fleet));
byId("pause").addEventListener("click", () => overview && togglePause(overview));
setInterval(poll, POLL_MS);
route();
