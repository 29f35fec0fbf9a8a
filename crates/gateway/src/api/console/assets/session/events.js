// Follows a session's event stream. It uses `fetch`, because `EventSource` cannot send an Authorization header.

import { ApiError, sendRequest, sleep } from "../lib/api.js";
import { connectionEvents } from "../lib/connection.js";

const RETRY_DELAY_MS = 500;

/**
 * Calls `onEvent` once for each event, in order, until `signal` is aborted or the session is deleted.
 * @param {string} sessionPath
 * @param {AbortSignal} signal
 * @param {(event: SessionEvent) => void} onEvent
 * @param {() => boolean} isComplete whether the session is closed, and all of its events have been received
 */
export async function followEvents(sessionPath, signal, onEvent, isComplete) {
  let lastSeq = 0;
  let streamController = new AbortController();
  // A hidden tab releases its connection, since browsers allow six per host. After an outage, it may be half-open.
  document.addEventListener("visibilitychange", () => streamController.abort(), { signal });
  connectionEvents.addEventListener("reconnect", () => streamController.abort(), { signal });

  /** @param {string} line */
  function handleLine(line) {
    if (!line.startsWith("data:")) return;
    /** @type {SessionEvent} */
    const event = JSON.parse(line.slice("data:".length));
    lastSeq = event.seq;
    onEvent(event);
  }

  for (; !signal.aborted; await sleep(RETRY_DELAY_MS)) {
    if (document.hidden || isComplete()) continue;
    streamController = new AbortController();
    const request = { signal: AbortSignal.any([signal, streamController.signal]), timeoutMs: 0 };
    try {
      await sendRequest(`${sessionPath}/stream?after=${lastSeq}`, request, (response) =>
        readLines(response, handleLine),
      );
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return;
    }
  }
}

/** Discards an unterminated last line. @param {Response} response @param {(line: string) => void} onLine */
async function readLines({ body }, onLine) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? "";
    lines.forEach(onLine);
  }
}
