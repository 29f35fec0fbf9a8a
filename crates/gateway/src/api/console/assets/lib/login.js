// The login's bearer token, which all tabs share through `localStorage`.

const TOKEN_STORAGE_KEY = "threadbound.login";
const EXPIRY_STORAGE_KEY = "threadbound.login.expiresAt";

const loginController = new AbortController();
/** Aborted when the login ends, with the explanation as its reason. */
export const loginSignal = loginController.signal;

let isLoggingOut = false;

export function getToken() {
  return localStorage.getItem(TOKEN_STORAGE_KEY);
}

/** Exchanges `code` for a token. Returns the cause of a failure, and then keeps any stored token.
 * @param {string} code @returns {Promise<string | undefined>} */
export async function logIn(code) {
  const response = await fetch("/console/login", { method: "POST", body: JSON.stringify({ code }) }).catch(() => null);
  if (!response) return "The gateway is unreachable.";
  const body = await response.json();
  if (!response.ok) return body.error.cause;
  localStorage.setItem(TOKEN_STORAGE_KEY, body.token);
  // Relative, since the browser's clock may differ from the gateway's.
  localStorage.setItem(EXPIRY_STORAGE_KEY, String(Date.now() + 1000 * (body.expiresInSeconds ?? Infinity)));
}

/** @param {string} reason */
export function endLogin(reason) {
  localStorage.removeItem(TOKEN_STORAGE_KEY);
  localStorage.removeItem(EXPIRY_STORAGE_KEY);
  loginController.abort(reason);
}

/** From here on a rejected token is expected. The caller ends the login. */
export function beginLogout() {
  isLoggingOut = true;
}

/** @param {string | null} token another tab may have stored a newer one meanwhile */
export function handleRejectedToken(token) {
  if (token === getToken() && !isLoggingOut) endLogin("Your login has expired or was revoked.");
}

/** Needs no request: a gateway with no valid login does not listen. */
export function checkLogin() {
  if (getToken() === null) endLogin("You are logged out.");
  if (Date.now() > Number(localStorage.getItem(EXPIRY_STORAGE_KEY) ?? Infinity)) endLogin("Your login has expired.");
}
