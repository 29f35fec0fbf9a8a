// The health page: the state of each component, counts, latency and the doctor's diagnostics.

import { get, getText, post, toUserError } from "../../lib/api.js";
import { connection } from "../../lib/connection.js";
import { formatCount, formatTimestamp } from "../../lib/format.js";
import { Resource } from "../../lib/resource.js";
import { h } from "../../lib/view.js";
import {
  renderButton,
  renderError,
  renderPageBody,
  renderPageHeader,
  renderResource,
  renderState,
} from "../../ui/components.js";
import { renderMarkdown } from "../../ui/markdown.js";
import { renderBarChart } from "../common/chart.js";
import { renderSection, renderStatistic } from "../common/components.js";
import { getOverview } from "../common/overview.js";
import { listHealthChecks } from "./checks.js";
import { renderLatencyCharts } from "./latency.js";

const POLL_INTERVAL_MS = 5000;
const OUTCOME_COLORS = /** @type {const} */ ([
  ["completed", "--series-1"],
  ["failed", "--red"],
  ["cancelled", "--series-other"],
]);

/** @type {Page} */
export function createHealthPage(_, signal) {
  const options = { signal, intervalMs: POLL_INTERVAL_MS };
  /** @type {Resource<{hours: TurnCounts[]}>} */
  const turns = new Resource(() => get("/v1/turns/counts", signal), options);
  const metrics = new Resource(() => getText("/metrics", signal), options);
  /** @type {{diagnostics?: Diagnostic[], error?: UserError, endedAt?: number} | undefined} */
  let doctor;
  const isDoctorRunning = () => doctor !== undefined && doctor.endedAt === undefined;

  async function runDoctor() {
    if (isDoctorRunning()) return;
    doctor = {};
    document.querySelector(".page")?.scrollTo(0, 0);
    const result = await post("/v1/gateway/doctor", {}, { signal }).then(
      (diagnostics) => ({ diagnostics }),
      (error) => ({ error: toUserError(error) }),
    );
    doctor = { ...result, endedAt: Date.now() };
  }

  return () => [
    renderPageHeader("Health", renderButton("Run diagnostics", runDoctor, { "aria-busy": isDoctorRunning() })),
    renderPageBody(
      doctor &&
        renderSection(
          "Diagnostics",
          doctor.endedAt && `at ${formatTimestamp(doctor.endedAt)}`,
          h(
            "p",
            { role: "status" },
            doctor.diagnostics ? summarizeDiagnostics(doctor.diagnostics) : !doctor.error && "Running…",
          ),
          doctor.error && renderError(doctor.error),
          doctor.diagnostics && renderDiagnostics(doctor.diagnostics),
        ),
      renderSection(
        "Components",
        connection.gateway && `threadbound ${connection.gateway.version}`,
        renderChecks(listHealthChecks()),
      ),
      renderSection("Now", "", renderCounts()),
      renderSection(
        "Turns",
        "in the last 24 hours",
        renderResource(turns, ({ hours }) => renderTurns(hours)),
      ),
      renderSection("Latency", "since this gateway started", renderResource(metrics, renderLatencyCharts)),
    ),
  ];
}

/** @param {HealthCheck[]} checks */
function renderChecks(checks) {
  const rows = checks.map(({ subject, state, text, fix }) =>
    h(
      "li",
      "check",
      h("strong", {}, subject),
      renderState(state),
      text && renderMarkdown(text),
      fix && h("div", "fix", h("strong", {}, "Fix"), renderMarkdown(fix)),
    ),
  );
  return rows.length > 0 && h("ul", "list", rows);
}

/** @param {Diagnostic[]} diagnostics */
function summarizeDiagnostics(diagnostics) {
  const countLevel = (/** @type {string} */ expected) => diagnostics.filter(({ level }) => level === expected).length;
  return `${formatCount(countLevel("fault"), "fault")}, ${formatCount(countLevel("warning"), "warning")}.`;
}

/** @param {Diagnostic[]} diagnostics */
function renderDiagnostics(diagnostics) {
  const [faults, warnings, passed] = ["fault", "warning", "ok"].map((state) =>
    diagnostics.filter(({ level }) => level === state).map((diagnostic) => ({ ...diagnostic, state })),
  );
  return [
    renderChecks([...faults, ...warnings]),
    h("details", "passed", h("summary", {}, `${formatCount(passed.length, "check")} passed`), renderChecks(passed)),
  ];
}

function renderCounts() {
  const { data, isStale } = getOverview().status;
  const counts = isStale ? undefined : data?.counts;
  /** @param {string} label @param {number | undefined} count */
  const renderCount = (label, count) => renderStatistic(label, count?.toLocaleString() ?? "unknown");
  return h(
    "div",
    "grid",
    renderCount("Open sessions", counts?.openSessions),
    renderCount("Live agents", counts?.liveAgents),
    renderCount("Unsent messages", counts?.pendingMessages),
    renderCount("Parked messages", counts?.parkedMessages),
  );
}

/** @param {TurnCounts[]} hours */
function renderTurns(hours) {
  const series = OUTCOME_COLORS.map(([name, color]) => ({ name, color, values: hours.map((hour) => hour[name]) }));
  const totals = series.map(({ values }) => values.reduce((sum, value) => sum + value, 0));
  const total = `${formatCount(
    totals.reduce((sum, value) => sum + value),
    "turn",
  )} ended`;
  const outcomes = series.map(({ name }, index) => `${totals[index].toLocaleString()} ${name}`).join(", ");
  const labels = hours.map(({ start }) => new Date(start).toLocaleTimeString([], { timeStyle: "short" }));
  return h(
    "figure",
    "card turns",
    h("figcaption", {}, h("strong", {}, total), h("span", "muted", outcomes)),
    renderBarChart({ summary: `Turns per hour: ${outcomes}`, labels, series, formatValue: String }),
  );
}
