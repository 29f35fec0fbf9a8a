// The nodes of a fleet.

import { get } from "../lib/api.js";
import { formatDuration } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { h } from "../lib/view.js";
import {
  renderActionButton,
  renderButton,
  renderEmptyState,
  renderPageBody,
  renderPageHeader,
  renderResource,
  renderState,
} from "../ui/components.js";
import { confirmAction } from "../ui/dialog.js";
import { createResultBar, renderDetails, renderMeter } from "./common/components.js";

/** @type {Page} */
export function createNodesPage(_, signal) {
  /** @type {Resource<{nodes: FleetNode[]}>} */
  const list = new Resource(() => get("/v1/nodes", signal), { signal, intervalMs: 2000 });
  const resultBar = createResultBar();
  /** @param {{nodes: FleetNode[]}} data */
  const renderList = ({ nodes }) =>
    nodes.length === 0
      ? renderEmptyState(
          "This gateway is standalone",
          "Gateways that share a PostgreSQL store form a fleet, whose nodes appear here.",
        )
      : h(
          "div",
          "grid wide",
          nodes.map((node) => renderCard(node, list.isStale, resultBar.show)),
        );
  return () => [renderPageHeader("Nodes"), resultBar.render(), renderPageBody(renderResource(list, renderList))];
}

/** @param {FleetNode} node @param {boolean} isStale @param {(result: RequestResult) => unknown} onResult */
function renderCard({ name, present, lapsedMs, draining, liveSessions, capacity, duties, version }, isStale, onResult) {
  const subject = `/v1/nodes/${encodeURIComponent(name)}`;
  /** @param {string} verb */
  const buildAction = (verb) => ({ label: `${verb} node ${name}`, path: `${subject}/${verb.toLowerCase()}`, subject });
  const consequences = "Its sessions move to this gateway, without their files. Do this only if it will never return.";
  const confirmRemoval = () =>
    confirmAction(`Forget node ${name}?`, consequences, "Forget node", buildAction("Forget"), onResult);
  const toggle = draining ? "Resume" : "Drain";
  const state = !present ? "offline" : draining ? "draining" : "online";
  return h(
    "article",
    { key: name, class: "card" },
    h("header", "spread", h("h2", {}, name), renderState(state, isStale)),
    h("span", {}, `${liveSessions.toLocaleString()} of ${capacity.toLocaleString()} sessions`),
    renderMeter(`Load of ${name}`, liveSessions, capacity),
    renderDetails(
      !present && lapsedMs > 0 && `lease expired ${formatDuration(lapsedMs / 1000)} ago`,
      duties.length > 0 ? `runs ${duties.join(", ")}` : "no roles",
      `version ${version}`,
    ),
    h(
      "div",
      "row",
      renderActionButton(toggle, buildAction(toggle), { onResult }),
      !present && renderButton("Forget", confirmRemoval, { class: "danger" }),
    ),
  );
}
