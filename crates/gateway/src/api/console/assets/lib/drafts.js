// Unsent input, which survives navigation, a closed dialog and a reload of the tab.

const STORAGE_PREFIX = "threadbound.draft.";

/** @type {Map<string, any>} */
const drafts = new Map();

/**
 * Returns the one mutable draft called `name`. It is saved when the page is hidden or unloaded.
 * @template {object} Draft @param {string} name @param {Draft} defaults @returns {Draft}
 */
export function getDraft(name, defaults) {
  if (!drafts.has(name)) {
    drafts.set(name, { ...defaults, ...JSON.parse(sessionStorage.getItem(STORAGE_PREFIX + name) ?? "{}") });
  }
  return drafts.get(name);
}

export function clearDrafts() {
  drafts.clear();
  sessionStorage.clear();
}

function saveDrafts() {
  for (const [name, draft] of drafts) sessionStorage.setItem(STORAGE_PREFIX + name, JSON.stringify(draft));
}

addEventListener("pagehide", saveDrafts);
document.addEventListener("visibilitychange", saveDrafts);
