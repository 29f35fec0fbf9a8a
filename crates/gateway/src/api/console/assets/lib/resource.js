// State that is read from the gateway, with the time at which it was last confirmed.

import { ApiError, toUserError } from "./api.js";
import { connection, connectionEvents } from "./connection.js";
import { loginSignal } from "./login.js";
import { redraw } from "./view.js";

const RETRY_DELAY_MS = 2000;
const MIN_HIDDEN_INTERVAL_MS = 5000;
/** A polled resource whose request has been pending for this long is stale. */
const MAX_PENDING_MS = 5000;

/** @type {Set<Resource<unknown>>} */
const polledResources = new Set();

/** @template Data */
export class Resource {
  /** @type {Data | undefined} The last value received. It is kept when a later request fails. */
  data;
  /** @type {UserError | undefined} Why the last request failed. */
  error;
  /** The gateway responded with 404. Polling has stopped. */
  isMissing = false;
  confirmedAt = 0;
  #load;
  #signal;
  #intervalMs;
  #timer = 0;
  #requestCount = 0;
  #lastAppliedRequest = 0;
  #pendingSince = Infinity;

  /**
   * Loads at once, and retries after a network or server error.
   * @param {(signal: AbortSignal) => Promise<Data>} load
   * @param {{signal?: AbortSignal, intervalMs?: number}} [options] with `intervalMs`, it is polled, and also reloaded
   * after each action
   */
  constructor(load, { signal, intervalMs } = {}) {
    this.#load = load;
    this.#signal = signal ? AbortSignal.any([signal, loginSignal]) : loginSignal;
    this.#intervalMs = intervalMs;
    if (intervalMs) {
      polledResources.add(this);
      this.#signal.addEventListener("abort", () => polledResources.delete(this));
    }
    queueMicrotask(() => this.refresh());
  }

  /** `data` may no longer be true. */
  get isStale() {
    const isOverdue = Boolean(this.#intervalMs) && Date.now() - this.#pendingSince > MAX_PENDING_MS;
    return Boolean(this.error || connection.error) || isOverdue;
  }

  /** Never rejects. A response that a newer one has overtaken is dropped. */
  async refresh() {
    if (this.#signal.aborted) return;
    const requestNumber = ++this.#requestCount;
    this.#pendingSince = Math.min(this.#pendingSince, Date.now());
    clearTimeout(this.#timer);
    const [result] = await Promise.allSettled([this.#load(this.#signal)]);
    if (this.#signal.aborted || requestNumber < this.#lastAppliedRequest) return;
    this.#lastAppliedRequest = requestNumber;
    this.#pendingSince = Infinity;
    const status = result.status === "rejected" && result.reason instanceof ApiError ? result.reason.status : 0;
    this.isMissing = status === 404;
    this.error = result.status === "rejected" ? toUserError(result.reason) : undefined;
    if (result.status === "fulfilled") [this.data, this.confirmedAt] = [result.value, Date.now()];
    const isTransient = this.error && (status === 0 || status >= 500);
    const delayMs = isTransient ? RETRY_DELAY_MS : !this.isMissing && this.#intervalMs;
    clearTimeout(this.#timer);
    if (delayMs) {
      const minDelayMs = document.hidden ? MIN_HIDDEN_INTERVAL_MS : 0;
      this.#timer = setTimeout(() => this.refresh(), Math.max(delayMs, minDelayMs));
    }
    redraw();
  }
}

/** Reloads every polled resource. */
export function refreshResources() {
  return Promise.all([...polledResources].map((resource) => resource.isMissing || resource.refresh()));
}

connectionEvents.addEventListener("reconnect", refreshResources);
document.addEventListener("visibilitychange", () => document.hidden || refreshResources());
