// Dialogs, and the short messages that follow them.

import { h, render } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { cause } from "../format.js";
import { actions, banner } from "./widgets.js";

const TOAST_MS = 8000;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb
 * @property {() => Promise<unknown>} [act] Without it, the form cannot be sent yet.
 * @property {boolean} [isGrave]
 */

/**
 * It is open for as long as it is drawn.
 * @param {{ title: string, style?: string, closedby: "any" | "closerequest" | "none", onClose: () => unknown, children?: Child }} props
 */
export function Dialog({ title, style, closedby, onClose, children }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => {
    const shown = dialog.current;
    shown?.showModal();
    // Closing it gives the keyboard back to what opened it.
    return () => shown?.close();
  }, []);
  const onCancel = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (closedby !== "none") onClose();
  };
  return h("dialog", { ref: dialog, class: style, "aria-label": title, closedby, onCancel }, children);
}

/**
 * Shows a dialog that belongs to no view, so that no redraw of one can touch it.
 * @param {(close: () => void) => Child} draw
 */
export function open(draw) {
  const host = document.body.appendChild(document.createElement("div"));
  const close = () => {
    render(null, host);
    host.remove();
  };
  render(draw(close), host);
}

/**
 * Once it is sent it cannot be called off, so Cancel is off too. If `act` fails, it stays open with the cause.
 * @param {Question & { close: () => void, children?: Child }} props
 */
export function Form({ title, verb, act, isGrave, close, children }) {
  const [{ isBusy, error }, setState] = useState({ isBusy: false, error: "" });
  // After Back, it would be a question about a view that is no longer there.
  useLayoutEffect(() => {
    if (!isBusy) addEventListener("hashchange", close);
    return () => removeEventListener("hashchange", close);
  }, [isBusy]);
  const onSubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (isBusy || !act) return;
    setState({ isBusy: true, error: "" });
    act().then(close, (failure) => setState({ isBusy: false, error: cause(failure) }));
  };
  const cancel = h("button", { type: "button", disabled: isBusy, onClick: close }, "Cancel");
  const submit = h("button", { class: isGrave ? "primary bad" : "primary", "aria-disabled": isBusy || !act }, isBusy ? "Working…" : verb);
  return h(
    Dialog,
    { title, closedby: isBusy ? "none" : "closerequest", onClose: close },
    h("form", { class: "stack-of", onSubmit }, h("h2", null, title), children, h("p", { class: "error", role: "alert" }, error), actions(cancel, submit)),
  );
}

/**
 * @param {Question} question
 * @param {...Child} children
 */
export function confirm(question, ...children) {
  open((close) => h(Form, { ...question, close }, ...children));
}

/**
 * For an action that has no form to show its failure in.
 * @param {() => Promise<unknown>} act
 */
export function orToast(act) {
  return () => act().catch((failure) => toast("bad", "That failed.", cause(failure)));
}

/**
 * @param {Tone} tone
 * @param {string} lead
 * @param {string} text
 */
export function toast(tone, lead, text) {
  const host = /** @type {HTMLElement} */ (document.getElementById("toasts")).appendChild(document.createElement("div"));
  render(banner(tone, lead, text), host);
  setTimeout(() => host.remove(), TOAST_MS);
}

/**
 * @param {string} done
 * @param {string[]} caveats
 */
export function tellOfAChange(done, caveats) {
  for (const caveat of caveats) toast("warn", "Note.", caveat.replace(/^warning: /, ""));
  toast("good", done, "Every instance will have it within 5 seconds.");
}
