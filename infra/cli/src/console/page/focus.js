// A control that goes away, such as a banner's button, would send the keyboard back to the top of the page.

/**
 * What has the focus, and then what it is in, from the inside out.
 * @type {EventTarget[]}
 */
let focused = [];

/** From now on, the focus goes to the nearest of that control's surroundings that is still there. */
export function keepTheKeyboardsPlace() {
  addEventListener("focusin", (event) => (focused = event.composedPath()));
  addEventListener("pointerdown", () => (focused = []));
  new MutationObserver(catchTheFocus).observe(document.body, { childList: true, subtree: true });
}

function catchTheFocus() {
  const [control, ...surroundings] = focused;
  if (!(control instanceof Node) || control.isConnected) return;
  const inner = surroundings.slice(0, surroundings.indexOf(document.body));
  for (const place of [...inner, document.querySelector("dialog") ?? document.querySelector("h1")]) {
    if (document.activeElement !== document.body) return;
    if (place instanceof HTMLElement && place.isConnected) Object.assign(place, { tabIndex: -1 }).focus({ preventScroll: true });
  }
}
