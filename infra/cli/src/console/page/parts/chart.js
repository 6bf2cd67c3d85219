// A card with one figure and its chart.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Plot, isInView, peak } from "./plot.js";

/**
 * @typedef {object} Caption
 * @property {string} title
 * @property {string} figure
 * @property {string} caption
 * @property {boolean} [isAlarming]
 * @property {string} [style]
 */

/** @param {Caption & import("./plot.js").Frame} props */
export function Chart({ title, figure, caption, isAlarming, style = "", ...frame }) {
  const [place, plot] = [useRef(/** @type {HTMLDivElement | null} */ (null)), useRef(/** @type {Plot | null} */ (null))];
  useLayoutEffect(() => {
    const made = (plot.current = new Plot(/** @type {HTMLElement} */ (place.current), frame));
    return () => made.destroy();
  }, [frame.lines.map((it) => it.label).join()]);
  useLayoutEffect(() => plot.current?.show(frame));

  const keys = frame.lines.map(({ label, tone, form }) => (form !== "limit" || isInView(frame)) && h("span", { class: form === "limit" ? form : tone }, label));
  const troubles = new Set(frame.bands.map((band) => `, marked ${band.trouble}`));
  const label = `${title} since ${frame.when(frame.from)}, with a peak of ${frame.format(peak(frame, "figures"))}${[...troubles].join("")}`;
  return h(
    "section",
    { class: `card chart ${style}`, "aria-label": title },
    h("div", { class: "heading" }, h("h2", null, title), h("p", { class: "legend" }, keys)),
    h("p", { class: "figure" }, h("strong", { class: isAlarming ? "bad" : undefined }, figure), " ", caption),
    h("div", { ref: place, class: "plot", role: "img", "aria-label": label }),
  );
}
