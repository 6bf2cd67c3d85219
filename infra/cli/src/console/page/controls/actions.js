// What one button does to the stack, and the question that it asks first.

import { h } from "preact";
import { get, post } from "../api.js";
import { counted, duration, number } from "../format.js";
import { confirm, orToast, tellOfAChange, toast } from "../parts/dialogs.js";

const LETTERS_NAMED = 5;

/**
 * @param {string} done
 * @param {object} wanted
 */
async function change(done, wanted) {
  tellOfAChange(done, await post("changes", wanted));
}

export const resumeAll = orToast(() => change("Resumed.", { change: "pause", to: false }));
export const openTheGate = orToast(() => change("The gate is open.", { change: "open" }));

/** @param {Overview} overview */
export function pauseAll({ longest_wait_ms }) {
  const act = () => change("Paused.", { change: "pause", to: true });
  const effect = `Runs that are under way will finish. Events are still admitted, and each is dead-lettered once it has waited ${duration(longest_wait_ms)}.`;
  confirm({ title: "Pause every run?", verb: "Pause all", isGrave: true, act }, h("p", null, effect));
}

/**
 * Rows change places as the figures do, so even this is confirmed, with the tenant's name.
 * @param {TenantRow} row
 * @param {Overview} overview
 */
export function togglePause({ tenant, paused }, { longest_wait_ms }) {
  const [verb, done] = paused ? ["Resume", "resumed"] : ["Pause", "paused"];
  const effect = paused ? "Its work will be back within 5 seconds." : `Its events wait, and are dead-lettered after ${duration(longest_wait_ms)}.`;
  const act = () => change(`${tenant} is ${done}.`, { change: "pause", tenant, to: !paused });
  confirm({ title: `${verb} ${tenant}?`, verb, act }, h("p", null, effect));
}

/** @param {TenantRow} row */
export function toggleBlock({ tenant, blocked }) {
  const [verb, done] = blocked ? ["Unblock", "unblocked"] : ["Block", "blocked"];
  const effect = blocked ? "Its new events will be admitted again." : "Its work is cancelled, and its new events are discarded. They are not kept. This takes about 6 seconds.";
  const act = () => change(`${tenant} is ${done}.`, { change: "block", tenant, to: !blocked });
  confirm({ title: `${verb} ${tenant}?`, verb, isGrave: !blocked, act }, h("p", null, effect));
}

/**
 * @param {string} id Its event's, or its ticket.
 * @param {string} whose
 * @param {() => unknown} [then]
 */
export function cancelEvent(id, whose, then) {
  const act = async () => {
    toast("good", await post("cancel", { id }), "");
    then?.();
  };
  const effect = `It is ${whose}. If it is running, the app is told to stop. It is not kept, and cannot be replayed.`;
  confirm({ title: "Cancel this event?", verb: "Cancel the event", isGrave: true, act }, h("code", null, id), h("p", null, effect));
}

/**
 * Asks about those of `ids` that are still there and still match, and names their tenants.
 * @param {Pass["task"]} task
 * @param {string} search
 * @param {Set<string>} ids
 * @param {() => unknown} [then]
 */
export async function takeLetters(task, search, ids, then) {
  const letters = (await get("letters/matching", { search })).filter(([id]) => ids.has(id));
  if (letters.length === 0) throw new Error("those letters are gone: they have been replayed or dropped");
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const [, tenant] of letters) counts.set(tenant ?? "no known tenant", (counts.get(tenant ?? "no known tenant") ?? 0) + 1);
  const [verb, effect] = task === "drop" ? ["Drop", "They are deleted for good, and will never run."] : ["Replay", "Each is admitted again with fresh attempts, as the limits have room."];
  const what = `${verb} ${counted(letters.length, "dead letter")}`;
  const whose = counts.size === 1 ? [...counts.keys()][0] : counted(counts.size, "tenant");
  const shares = [...counts].sort(([, one], [, other]) => other - one).map(([tenant, count]) => h("li", null, `${number(count)} of `, h("code", null, tenant)));
  const names = () => letters.map(([id, , person]) => h("li", null, h("code", null, id), person && ` from ${person}`));
  const act = () => post("pass", { task, ids: letters.map(([id]) => id) }).then(then);
  confirm(
    { title: `${what} of ${whose}?`, verb: what, isGrave: task === "drop", act },
    counts.size > 1 && h("ul", { class: "shares", tabindex: 0, "aria-label": "Their tenants" }, shares),
    letters.length <= LETTERS_NAMED && h("ul", { "aria-label": "The letters" }, names()),
    h("p", null, effect),
  );
}
