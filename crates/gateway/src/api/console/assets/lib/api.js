// HTTP client for the gateway API. Each call is one attempt: `resource.js` and `actions.js` retry.

import { getToken, handleRejectedToken } from "./login.js";

const DEFAULT_TIMEOUT_MS = 60_000;

/** The gateway responded with an error. */
export class ApiError extends Error {
  /** @param {UserError} fault @param {number} status */
  constructor(fault, status) {
    super(fault.cause);
    this.fault = fault;
    this.status = status;
  }
}

/** The gateway did not respond, so a mutation may or may not have been applied. */
export class NetworkError extends Error {
  /** @param {boolean} isTimeout */
  constructor(isTimeout) {
    super(isTimeout ? "The gateway is not responding." : "The gateway is unreachable.");
    this.isTimeout = isTimeout;
  }
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** `crypto.randomUUID` is unavailable over plain HTTP, except on loopback. */
export function generateIdempotencyKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * @template Result
 * @param {string} path
 * @param {RequestInit & {timeoutMs?: number}} options a `timeoutMs` of 0 disables the timeout
 * @param {(response: Response) => Promise<Result>} readResponse
 */
export async function sendRequest(path, { timeoutMs = DEFAULT_TIMEOUT_MS, ...request }, readResponse) {
  const signals = [request.signal, timeoutMs > 0 && AbortSignal.timeout(timeoutMs)].filter((signal) => !!signal);
  const token = getToken();
  const headers = { ...request.headers, Authorization: `Bearer ${token}` };
  try {
    const response = await fetch(path, { ...request, headers, signal: AbortSignal.any(signals) });
    if (response.ok) return await readResponse(response);
    if (response.status === 401) handleRejectedToken(token);
    throw new ApiError(await readError(response), response.status);
  } catch (error) {
    request.signal?.throwIfAborted();
    const isTimeout = signals.some((signal) => signal.aborted);
    // `fetch` reports a network error as a TypeError.
    throw isTimeout || error instanceof TypeError ? new NetworkError(isTimeout) : error;
  }
}

/** A proxy's error has no JSON body. @param {Response} response @returns {Promise<UserError>} */
async function readError(response) {
  const body = await response.json().catch(() => undefined);
  return body?.error ?? { code: `HTTP ${response.status}`, cause: "The request failed.", fix: "Try again." };
}

/** @param {string} path @param {AbortSignal} [signal] @param {number} [timeoutMs] @returns {Promise<any>} */
export function get(path, signal, timeoutMs) {
  return sendRequest(path, { signal, timeoutMs }, (response) => response.json());
}

/** @param {string} path @param {AbortSignal} [signal] */
export function getText(path, signal) {
  return sendRequest(path, { signal }, (response) => response.text());
}

/**
 * For a user's action, call `runAction` instead.
 * @param {string} path @param {object} [body] @param {{key?: string, signal?: AbortSignal}} [options]
 * @returns {Promise<any>}
 */
export function post(path, body = {}, { key = generateIdempotencyKey(), signal } = {}) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  const json = JSON.stringify(body, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
  return sendRequest(path, { method: "POST", headers, body: json, signal }, (response) => response.json());
}

/** @param {string} session */
export function getSessionPath(session) {
  return `/v1/sessions/${encodeURIComponent(session)}`;
}

/** @param {unknown} error @returns {UserError} */
export function toUserError(error) {
  if (error instanceof ApiError) return error.fault;
  return { code: "", cause: error instanceof Error ? error.message : String(error), fix: "" };
}
