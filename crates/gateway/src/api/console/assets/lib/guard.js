// Rejects mistimed clicks. A button with `data-guard` ignores the second click of a double click, and is disabled
// briefly after a render adds or moves it, since a click in that time was aimed at what was there before.

import { showToast } from "./toasts.js";
import { renderEvents } from "./view.js";

const GUARD_DURATION_MS = 500;
const MAX_SHIFT_PX = 4;

/** @type {Map<Element, DOMRect>} */
let boundsBeforeRender = new Map();
/** @type {WeakMap<Element, number>} */
const enableTimers = new WeakMap();

function measureGuardedButtons() {
  const buttons = [...document.querySelectorAll("[data-guard]")];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect()]));
}

/** Comparing within one render excludes the user's own scrolling. */
function disableShiftedButtons() {
  for (const [button, { x, y }] of measureGuardedButtons()) {
    const before = boundsBeforeRender.get(button);
    if (before && Math.hypot(before.x - x, before.y - y) <= MAX_SHIFT_PX) continue;
    const enable = () => (button.ariaDisabled = null);
    button.ariaDisabled = "true";
    clearTimeout(enableTimers.get(button));
    enableTimers.set(button, setTimeout(enable, GUARD_DURATION_MS));
  }
}

/** @param {MouseEvent} click */
function rejectMistimedClick(click) {
  const button = click.target instanceof Element && click.target.closest("[data-guard]");
  // `detail` counts consecutive clicks. It is 0 for the keyboard, whose focus follows the item and not the position.
  if (!button || click.detail === 0 || (click.detail === 1 && !button.ariaDisabled)) return;
  click.preventDefault();
  click.stopPropagation();
  if (click.detail === 1) showToast("That click was ignored, because the button had just appeared or moved.");
}

export function installClickGuard() {
  renderEvents.addEventListener("beforerender", () => (boundsBeforeRender = measureGuardedButtons()));
  renderEvents.addEventListener("afterrender", disableShiftedButtons);
  addEventListener("click", rejectMistimedClick, { capture: true });
  addEventListener("keydown", (event) => {
    const isGuarded = event.target instanceof Element && event.target.matches("[data-guard]");
    if (isGuarded && event.repeat && event.key === "Enter") event.preventDefault();
  });
}
