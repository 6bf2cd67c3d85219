// The forms for the fleet's limits and for one tenant. Each is filled from what is stored when it opens.

import { h } from "preact";
import { useState } from "preact/hooks";
import { Refusal, get, post } from "../api.js";
import { number, terms } from "../format.js";
import { Form, open, orToast, tellOfAChange, toast } from "../parts/dialogs.js";
import { optionsOf, valueOf } from "../parts/widgets.js";

/**
 * @typedef {Record<string, string | number | null>} Values
 *
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} note
 * @property {Record<string, string>} [options] Without them, it is a limit, which may be left empty.
 *
 * @typedef {object} Subject
 * @property {string} title
 * @property {() => Promise<{ stored: Values, fields: Field[] }>} read
 * @property {(was: Values, to: Values) => Promise<Saved>} save
 */

const ADMISSIONS = { open: "Open: the limits hold", observe: "Observe: a trial that refuses nothing", closed: "Closed: answer busy, or park" };

export function editLimits() {
  const read = async () => {
    const { stored, deployed } = await get("forms/fleet");
    const unset = (/** @type {number} */ limit) => `If this is empty, it is as deployed: ${limit ? number(limit) : "no limit"}.`;
    const fields = [
      { name: "admission", label: "Admission", note: "", options: ADMISSIONS },
      { name: "backlog", label: "Backlog", note: `The most events that may wait or run. ${unset(deployed.backlog)}` },
      { name: "per_tenant", label: "Each tenant", note: `The most of those that one tenant may have, where 0 is no limit. ${unset(deployed.per_tenant)}` },
      { name: "workers", label: "Workers", note: `The most that may run, in each pool. ${unset(deployed.workers)}` },
    ];
    return { stored, fields };
  };
  edit({ title: "The fleet's limits", read, save: (was, to) => post("forms/fleet", { was, to }) });
}

/** @param {string} tenant */
export function editTenant(tenant) {
  const read = async () => {
    const { stored, plans } = await get("forms/tenant", { tenant });
    const known = Object.fromEntries(plans.map((plan) => [plan.name, `${plan.name}: ${terms(plan) || "no limits of its own"}`]));
    const options = { [stored.plan]: `${stored.plan}: removed, so the default's terms hold`, ...known };
    const fields = [
      { name: "plan", label: "Plan", note: "Plans are made with tidegate plan set.", options },
      { name: "limit", label: "Limit", note: "The most that it may have in flight. If this is empty, its plan and the settings decide." },
    ];
    return { stored, fields };
  };
  edit({ title: tenant, read, save: (was, to) => post("forms/tenant", { was, to }, { tenant }) });
}

let isOpening = false;

/** @param {Subject} subject */
async function edit(subject) {
  // A slow read must not open a form for each press.
  if (isOpening) return;
  isOpening = true;
  await orToast(async () => {
    const first = await subject.read();
    open((close) => h(Editor, { subject, first, close }));
  })();
  isOpening = false;
}

/** @param {{ subject: Subject, first: Awaited<ReturnType<Subject["read"]>>, close: () => void }} props */
function Editor({ subject, first, close }) {
  const [{ stored, fields }, setRead] = useState(first);
  const [edits, setEdits] = useState(/** @type {Values} */ ({}));
  const values = { ...stored, ...edits };

  async function act() {
    try {
      const { had_effect, caveats } = await subject.save(stored, values);
      if (had_effect) tellOfAChange("Saved.", caveats);
      else toast("quiet", "Nothing changed.", "That is what was stored already.");
    } catch (failure) {
      if (!(failure instanceof Refusal && failure.status === 409)) throw failure;
      const now = await subject.read();
      setRead(now);
      const changed = fields.filter(({ name }) => now.stored[name] !== stored[name]).map(({ name, label }) => `${label} is now ${now.stored[name] ?? "empty"}`);
      throw new Error([failure.message, ...changed, "Check the form, and save it again"].join(". "));
    }
  }

  const control = (/** @type {Field} */ { name, options }) => {
    const set = (/** @type {string | number | null} */ value) => setEdits((old) => ({ ...old, [name]: value }));
    const value = values[name] ?? "";
    if (options) return h("select", { value, onChange: (/** @type {Event} */ event) => set(valueOf(event)) }, optionsOf(options));
    const onInput = (/** @type {Event} */ event) => set(valueOf(event) === "" ? null : Number(valueOf(event)));
    return h("input", { type: "number", min: 0, max: 1_000_000, value, onInput });
  };
  const labels = fields.map((field) => h("label", { class: "field" }, field.label, control(field), h("span", { class: "note" }, field.note)));
  return h(Form, { title: subject.title, verb: "Save", act, close }, labels);
}
