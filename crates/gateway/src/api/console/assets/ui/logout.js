// Logout, and the page that is shown without a login.

import { post, toUserError } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { clearDrafts } from "../lib/drafts.js";
import { beginLogout, endLogin } from "../lib/login.js";
import { h } from "../lib/view.js";
import { renderBrand } from "./components.js";

const TIMEOUT_MS = 30_000;
const OFFLINE_TIMEOUT_MS = 1000;

/** Revokes this browser's login. The token is removed from the browser even if the gateway is offline. */
export async function logOut() {
  beginLogout();
  const signal = AbortSignal.timeout(connection.isOffline ? OFFLINE_TIMEOUT_MS : TIMEOUT_MS);
  const warning = await post("/console/logout", {}, { signal }).then(
    () => "",
    (error) => ` The gateway did not revoke the login (${toUserError(error).cause.replace(/\.$/, "")}).`,
  );
  clearDrafts();
  endLogin(`You are logged out.${warning && `${warning} Run “threadbound token revoke console” to revoke it.`}`);
}

/** @param {string} reason */
export function renderLoginRequired(reason) {
  return h(
    "main",
    "login",
    renderBrand(),
    h("h1", {}, "Login link required"),
    h("p", {}, reason),
    h("p", "muted", "To get a new link, run this on the gateway's machine. Each link works once, within ten minutes."),
    h("pre", {}, "threadbound console"),
  );
}
