// The audit log, newest first.

import { EmptyState, PageHeader, RequestResult, Table } from "../components/layout.js";
import { getJson } from "../core/api.js";
import { capitaliseText, formatCount, formatTime } from "../core/format.js";
import { html } from "../core/preact.js";
import { usePolling } from "../core/requests.js";

const MAX_ENTRIES = 500;
const DETAIL_FORMATTERS = {
  identity: (identity) => `person ${identity}`,
  other: (identity) => `with person ${identity}`,
  pictures: (count) => formatCount(count, "image"),
  results: (count) => formatCount(count, "result"),
  outcome: (outcome) => outcome,
  result: (identity) => `now person ${identity}`,
  appearances: (count) => formatCount(count, "appearance"),
  cameras: (names) => (names.length ? `at ${names.join(", ")}` : "all cameras"),
  since: (time) => `from ${formatTime(time)}`,
  until: (time) => `until ${formatTime(time)}`,
  expires: (time) => `expires ${formatTime(time)}`,
};

const formatDetails = ({ time, actor, action, ...details }) =>
  Object.entries(details)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => DETAIL_FORMATTERS[name]?.(value) ?? `${name} ${value}`)
    .join(" · ");

const COLUMNS = {
  Time: ({ time }) => formatTime(time),
  Action: ({ action }) => capitaliseText(action),
  Details: formatDetails,
  By: ({ actor }) => actor,
};

export function AuditPage() {
  const auditLog = usePolling(() => getJson("audit", { limit: MAX_ENTRIES }), { intervalSeconds: 5 });
  return html`
    <${PageHeader} title="Audit log" />
    <${RequestResult} request=${auditLog}>
      ${(entries) => entries.length
        ? html`
            <${Table} rows=${entries} getKey=${JSON.stringify} columns=${COLUMNS} />
            ${entries.length === MAX_ENTRIES && html`<p class="muted">Older entries are in the data directory, under audit/.</p>`}`
        : html`<${EmptyState} title="Nothing recorded yet">Searches, watchlist changes, corrections and erasures are listed here.<//>`}
    <//>`;
}
