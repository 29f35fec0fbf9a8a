// Routes have the form `#/PAGE/ARGUMENT?QUERY`.

import { redraw } from "./view.js";

/** @returns {Route} */
export function getRoute() {
  const [path, query] = location.hash.split(/\?(.*)/s);
  const [, page = "", argument = ""] = path.split("/");
  return { page, argument: decodeArgument(argument), query: new URLSearchParams(query) };
}

/** @param {string} argument */
function decodeArgument(argument) {
  try {
    return decodeURIComponent(argument);
  } catch {
    return argument;
  }
}

/** @param {string} page @param {string} [argument] @param {Record<string, string | null | undefined>} [query] */
export function buildLink(page, argument = "", query = {}) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value) parameters.set(name, value);
  return `#/${page}${argument && `/${encodeURIComponent(argument)}`}${parameters.size > 0 ? `?${parameters}` : ""}`;
}

/** @param {string} session */
export function getSessionLink(session) {
  return buildLink("session", session);
}

/** Changes the query without recreating the page. An empty value removes its parameter.
 * @param {Record<string, string | null | undefined>} changes */
export function updateQuery(changes) {
  const { page, argument, query } = getRoute();
  history.replaceState(null, "", buildLink(page, argument, { ...Object.fromEntries(query), ...changes }));
  redraw();
}
