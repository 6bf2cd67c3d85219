// The small pieces that every view is made of. A string is only ever text, and never markup.

import { h } from "preact";
import { amend, choose, linkTo, linkWith } from "../place.js";

/**
 * A button that is off keeps the keyboard's place, which a disabled one would drop.
 * @param {string} label
 * @param {() => unknown} act
 * @param {{ style?: string, name?: string, isOff?: boolean }} [options] `name` is for a screen reader.
 */
export function button(label, act, { style, name, isOff = false } = {}) {
  return h("button", { type: "button", class: style, "aria-label": name, "aria-disabled": isOff, onClick: () => isOff || act() }, label);
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {string} lead
 * @param {string} text
 * @param {Child} [action]
 */
export function banner(tone, lead, text, action) {
  return h("div", { class: `banner ${tone}` }, h("p", null, h("strong", null, lead), ` ${text}`), action);
}

/** @param {...Child} children */
export function note(...children) {
  return h("p", { class: "note" }, ...children);
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {...Child} children
 */
export function card(title, aside, ...children) {
  return h("section", { class: "card", "aria-label": title }, h("div", { class: "heading" }, h("h2", null, title), aside), ...children);
}

/** @param {...Child} children */
export function stack(...children) {
  return h("div", { class: "stack-of" }, ...children);
}

/** @param {...Child} children */
export function actions(...children) {
  return h("div", { class: "actions" }, ...children);
}

/** @param {[name: string, value: Child][]} facts Those with no value are left out. */
export function factList(facts) {
  return h("dl", { class: "facts" }, facts.map(([name, value]) => Boolean(value) && h("div", { key: name }, h("dt", null, name), h("dd", null, value))));
}

/**
 * @param {number} share From 0 to 1.
 * @param {Tone} tone
 */
export function meter(share, tone) {
  return h("span", { class: `meter ${tone}` }, h("span", { style: { width: `${100 * Math.min(1, share)}%` } }));
}

/**
 * A link that could be dragged could not be selected.
 * @param {string | null} tenant
 */
export function tenantLink(tenant) {
  return tenant && h("a", { class: "id", href: linkTo("tenant", { id: tenant }), draggable: false }, tenant);
}

/**
 * Opens a timeline over this view.
 * @param {string} id
 * @param {string} label
 */
export function eventLink(id, label) {
  return h("a", { href: linkWith({ event: id }), title: id, draggable: false }, label);
}

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {(typed: string) => Query} changes What typing does to the URL.
 */
export function searchBox(label, value, changes) {
  const onInput = (/** @type {Event} */ event) => amend(changes(valueOf(event)));
  return h("input", { type: "search", placeholder: label, "aria-label": label, value: value ?? "", onInput });
}

/**
 * @param {string} label
 * @param {Record<string, string>} options The words for each value.
 * @param {string} value
 * @param {(chosen: string) => Query} changes What choosing does to the URL.
 */
export function picker(label, options, value, changes) {
  const onChange = (/** @type {Event} */ event) => choose(changes(valueOf(event)));
  return h("select", { "aria-label": label, value, onChange }, optionsOf(options));
}

/** @param {Record<string, string>} options */
export function optionsOf(options) {
  return Object.entries(options).map(([value, label]) => h("option", { key: value, value }, label));
}

/** @param {Event} event */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.currentTarget).value;
}
