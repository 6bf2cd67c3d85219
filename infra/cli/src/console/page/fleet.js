// The whole fleet's state, as banners, and its controls.

import { ask, change, choice, editedLimit, field, limitInput, orToast } from "./dialogs.js";
import { banner, button, element } from "./dom.js";
import { counted, duration, number } from "./format.js";

const resume = orToast(() => change("Resumed.", [{ change: "pause", to: false }]));
const open = orToast(() => change("The gate is open.", [{ change: "admission", to: "open" }]));

/** @param {Overview} overview */
export function fleetBanners({ fleet }) {
  if (!fleet) return [];
  const { activity, held_tenants: held, paused_tenants: paused } = fleet;
  const action = (/** @type {string} */ label, /** @type {() => unknown} */ act) => button(label, act, { class: "small", "data-key": label });
  const listing = (/** @type {string} */ state) => element("a", { href: `#tenants?search=${state}`, "data-key": state }, "Show them");
  const left = fleet.oldest_expires_in_ms;
  const expiry = left === null ? "" : ` The oldest event expires into the dead letters in ${duration(left)}.`;
  const outage = activity.held_ms;
  return [
    outage !== null && banner("bad", "The app is down.", `Its brake has held work back for ${duration(outage)}.${expiry}`),
    outage === null && held.count > 0 && banner("bad", "The app is failing", `for ${named(held)}. Their work is held back.`, listing("held")),
    fleet.paused && banner("warn", "Every run is paused.", `Events are still admitted.${expiry}`, action("Resume", resume)),
    paused.count > 0 && banner("warn", "Runs are paused", `for ${named(paused)}.`, listing("paused")),
    fleet.admission === "closed" && banner("violet", "The gate is closed.", "New deliveries are answered busy, or parked.", action("Open it", open)),
    fleet.admission === "observe" && banner("info", "This is a trial.", `No limit refuses anything, and ${number(fleet.excess)} are in flight past the limits.`),
    fleet.dispatch === "sync" && banner("info", "Dispatch is sync.", "Nothing is queued, so the limits are not in use."),
  ];
}

/** @param {SomeTenants} tenants */
function named({ count, first }) {
  return first.join(", ") + (count > first.length ? ` and ${counted(count - first.length, "other")}` : "");
}

/** @param {Overview} overview */
export function togglePause({ fleet, longest_wait_ms }) {
  if (fleet?.paused) return resume();
  const act = () => change("Paused.", [{ change: "pause", to: true }]);
  const warning = `Runs that are under way will finish. Events are still admitted, and each is dead-lettered once it has waited ${duration(longest_wait_ms)}.`;
  ask({ title: "Pause every run?", verb: "Pause all", isGrave: true, act }, element("p", {}, warning));
}

/** @param {Fleet} fleet */
export function editLimits(fleet) {
  const admission = choice(
    [["open", "Open: the limits hold"], ["observe", "Observe: a trial that refuses nothing"], ["closed", "Closed: answer busy, or park"]],
    fleet.admission,
  );
  const [limit, workers] = [limitInput(fleet.limit), limitInput(fleet.workers)];
  const act = () =>
    change("Saved.", [
      editedLimit(limit, { change: "fleet_limit" }),
      editedLimit(workers, { change: "workers" }),
      admission.value !== fleet.admission && { change: "admission", to: admission.value },
    ]);
  const unset = "Empty it to go back to the deployed value.";
  ask(
    { title: "The fleet's limits", verb: "Save", act },
    field("Admission", admission),
    field("Backlog", limit, `The most events that may wait or run. ${unset}`),
    field("Workers", workers, `The most that may run, in each pool. ${unset}`),
  );
}
