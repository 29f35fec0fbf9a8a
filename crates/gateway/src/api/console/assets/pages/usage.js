// Tokens and cost over time, by user, project and agent, and the budgets.

import { get } from "../lib/api.js";
import { escapeInvisible, formatMoney, formatTimestamp } from "../lib/format.js";
import { Resource } from "../lib/resource.js";
import { getRoute, updateQuery } from "../lib/router.js";
import { h } from "../lib/view.js";
import { renderEmptyState, renderPageBody, renderPageHeader, renderResource, renderSelect } from "../ui/components.js";
import { renderBarChart } from "./common/chart.js";
import { renderDetails, renderMeter, renderSection, renderSegments, renderStatistic } from "./common/components.js";

const DAY_MS = 86_400_000;
/** A longer period is plotted by month. */
const MAX_DAILY_BARS = 92;
/** Further groups are plotted as one. */
const MAX_SERIES = 5;
const TOKENS = "tokens";

/** @type {[string, string][]} */
const PERIODS = [
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["90d", "Last 90 days"],
  ["month", "This month"],
  ["all", "All time"],
];
/** @type {[string, string][]} */
const GROUPINGS = [
  ["agent", "Agent"],
  ["project", "Project"],
  ["user", "User"],
];

/** @typedef {{report: UsageReport, series: {id: string, days: UsageGroup[]}[], by: string}} UsageData */

function getOptions() {
  const { period = "30d", by = "agent", unit = "" } = Object.fromEntries(getRoute().query);
  return { period, by, unit };
}

/** @type {Page} */
export function createUsagePage(_, signal) {
  const usage = new Resource(loadUsage, { signal, intervalMs: 10_000 });

  /** @returns {Promise<UsageData>} */
  async function loadUsage() {
    const { period, by } = getOptions();
    const [report, series] = await Promise.all([
      get(`/v1/usage?${new URLSearchParams({ period })}`, signal),
      get(`/v1/usage/series?${new URLSearchParams({ period, by })}`, signal),
    ]);
    return { report, series, by };
  }

  /** @param {Record<string, string>} changes */
  function changeOptions(changes) {
    updateQuery(changes);
    return usage.refresh();
  }

  /** @param {UsageData} data */
  function renderReport(data) {
    const { report } = data;
    const budgets =
      report.budgets.length > 0 && renderSection("Budgets", "", h("ul", "list", report.budgets.map(renderBudget)));
    if (report.days.length === 0) {
      return [
        renderEmptyState("No usage in this period", "Tokens and cost appear here when an agent reports them."),
        budgets,
      ];
    }
    const units = [...report.total.costs.map(({ currency }) => currency), ...(report.total.tokens ? [TOKENS] : [])];
    const unit = units.find((candidate) => candidate === getOptions().unit) ?? units[0];
    /** @type {[string, string][]} */
    const unitOptions = units.map((value) => [value, value === TOKENS ? "Tokens" : value]);
    const toolbar = h(
      "div",
      "spread",
      renderSegments("Group by", GROUPINGS, getOptions().by, (by) => changeOptions({ by })),
      units.length > 1 && renderSegments("Unit", unitOptions, unit, (value) => updateQuery({ unit: value })),
    );
    return [
      h(
        "div",
        "grid",
        renderStatistic("Cost", formatCosts(report.total)),
        renderStatistic("Tokens", formatTokens(report.total)),
        renderStatistic("Days with usage", report.days.length.toLocaleString()),
      ),
      renderSection("Over time", "days are in UTC", h("div", "card", toolbar, renderUsageChart(data, unit))),
      budgets,
      renderSection(
        "Breakdown",
        "",
        h(
          "div",
          "cards",
          GROUPINGS.map(([by, label]) => renderTable(label, by, listGroups(report, by))),
        ),
      ),
    ];
  }

  return () => [
    renderPageHeader(
      "Usage",
      renderSelect(
        {
          "aria-label": "Period",
          value: getOptions().period,
          oninput: (event) => changeOptions({ period: event.target.value }),
        },
        PERIODS,
      ),
    ),
    renderPageBody(renderResource(usage, renderReport)),
  ];
}

/** @param {UsageReport} report @param {string} by */
function listGroups({ users, projects, agents }, by) {
  return by === "user" ? users : by === "project" ? projects : agents;
}

/** @param {UsageGroup} group @param {string} by */
function getGroupName({ id, name }, by) {
  return escapeInvisible(name ?? id) || `No ${by}`;
}

/** @param {UsageGroup} group @param {string} unit a currency, or `TOKENS` */
function getAmount({ tokens, costs }, unit) {
  return (unit === TOKENS ? tokens : costs.find(({ currency }) => currency === unit)?.amount) ?? 0;
}

/** @param {number} amount @param {string} unit */
function formatAmount(amount, unit) {
  return unit === TOKENS
    ? amount.toLocaleString([], { notation: "compact", maximumFractionDigits: 1 })
    : formatMoney(amount, unit);
}

/** @param {UsageGroup} group */
function formatCosts({ costs }) {
  return costs.map(({ amount, currency }) => formatMoney(amount, currency)).join(" + ") || "not reported";
}

/** @param {UsageGroup} group */
function formatTokens({ tokens }) {
  return tokens === null ? "not reported" : formatAmount(tokens, TOKENS);
}

/** Returns each day of the period as `YYYY-MM-DD`, or each month as `YYYY-MM`. @param {UsageReport} report */
function listIntervals({ firstDay, lastDay, days }) {
  // All time starts at the epoch.
  const start = Date.parse(firstDay) || Date.parse(days.at(-1)?.id ?? lastDay);
  const length = (Date.parse(lastDay) - start) / DAY_MS + 1;
  const prefixLength = length > MAX_DAILY_BARS ? "YYYY-MM".length : "YYYY-MM-DD".length;
  const dates = Array.from({ length }, (_, index) => new Date(start + index * DAY_MS));
  return [...new Set(dates.map((date) => date.toISOString().slice(0, prefixLength)))];
}

/** @param {string} interval */
function formatInterval(interval) {
  /** @type {Intl.DateTimeFormatOptions} */
  const fields = interval.length > "YYYY-MM".length ? { day: "numeric" } : { year: "numeric" };
  return new Date(interval).toLocaleDateString([], { timeZone: "UTC", month: "short", ...fields });
}

/** @param {UsageData} data @param {string} unit */
function renderUsageChart({ report, series, by }, unit) {
  const intervals = listIntervals(report);
  const groups = listGroups(report, by)
    .filter((group) => getAmount(group, unit) > 0)
    .toSorted((left, right) => getAmount(right, unit) - getAmount(left, unit));
  /** @param {string} name @param {string} color @param {UsageGroup[]} members */
  const buildSeries = (name, color, members) => {
    const days = series.filter(({ id }) => members.some((member) => member.id === id)).flatMap((entry) => entry.days);
    const daysByInterval = Map.groupBy(days, ({ id }) => id.slice(0, intervals[0].length));
    const sumInterval = (/** @type {string} */ interval) =>
      (daysByInterval.get(interval) ?? []).reduce((sum, day) => sum + getAmount(day, unit), 0);
    return { name, color, values: intervals.map(sumInterval) };
  };
  const plotted = groups
    .slice(0, MAX_SERIES)
    .map((group, index) => buildSeries(getGroupName(group, by), `--series-${index + 1}`, [group]));
  if (groups.length > MAX_SERIES) plotted.push(buildSeries("Others", "--series-other", groups.slice(MAX_SERIES)));
  return renderBarChart({
    summary: `Usage by ${by}: ${plotted.map(({ name }) => name).join(", ")}`,
    labels: intervals.map(formatInterval),
    series: plotted,
    formatValue: (value) => formatAmount(value, unit),
  });
}

/** @param {string} label @param {string} by @param {UsageGroup[]} groups */
function renderTable(label, by, groups) {
  const headings = [label, "Tokens", "Cost"].map((heading) => h("th", { scope: "col" }, heading));
  const rows = groups.map((group) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, getGroupName(group, by)),
      h("td", {}, formatTokens(group)),
      h("td", {}, formatCosts(group)),
    ),
  );
  return h("div", "card", h("table", "usage-table", h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows)));
}

/** @param {BudgetStatus} budget */
function renderBudget({ name, period, user, project, agent, currency, used, limit, resetsAt }) {
  const [usedText, limitText] = [used, limit].map((amount) => formatAmount(amount, currency ?? TOKENS));
  return h(
    "li",
    "budget",
    h("div", "spread", h("strong", {}, name), h("span", {}, `${usedText} of ${limitText}${currency ? "" : " tokens"}`)),
    renderMeter(`Budget ${name}`, used, limit),
    renderDetails(
      used >= limit && h("span", "removed", "exhausted"),
      `per ${period}`,
      user && `user ${user}`,
      project && `project ${project}`,
      agent && `agent ${agent}`,
      `resets ${formatTimestamp(resetsAt)}`,
    ),
  );
}
