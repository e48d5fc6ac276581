// The site's problems, stream backlogs, cameras and workers.

import { CameraStatePill } from "../components/camera_state.js";
import { PageHeader, Pill, RequestResult, Table } from "../components/layout.js";
import { capitaliseText, formatCount, formatDuration } from "../core/format.js";
import { useApp } from "../core/hooks.js";
import { html } from "../core/preact.js";

const WORKER_SEVERITIES = { active: "success", starting: "warning", blocked: "error", stalled: "error" };
const formatMegabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;
const getName = (row) => row.name;
const renderProblem = (problem) => problem && html`<span class="muted"> ${problem}</span>`;

const WORKER_COLUMNS = {
  Worker: getName,
  State: ({ state, problem }) => html`<${Pill} severity=${WORKER_SEVERITIES[state]}>${capitaliseText(state)}<//>${renderProblem(problem)}`,
  Embedder: ({ embedder }) => embedder,
  Counts: ({ counts }) => Object.entries(counts).map(([name, value]) => `${name.replaceAll("_", " ")} ${value.toLocaleString()}`).join(", ") || "–",
};

const getCameraColumns = (serverTime) => ({
  Camera: getName,
  State: ({ state, problem }) => html`<${CameraStatePill} state=${state} />${renderProblem(problem)}`,
  "Last frame": ({ last_frame }) => (last_frame ? `${formatDuration(serverTime - last_frame)} ago` : "–"),
  Frames: ({ frames }) => frames.toLocaleString(),
  Dropped: ({ dropped }) => dropped.toLocaleString(),
  Damaged: ({ damaged }) => damaged.toLocaleString(),
  Reconnects: ({ reconnects }) => reconnects.toLocaleString(),
  Worker: ({ worker }) => worker ?? "–",
});

const Metric = ({ title, value, note }) =>
  html`<div class="card"><dt class="muted">${title}</dt><dd><strong>${value}</strong><p class="muted">${note}</p></dd></div>`;

const BacklogMetric = ({ title, stream: { entries, lag_seconds } }) => html`
  <${Metric} title=${title} value=${formatCount(entries, "message")} note=${entries ? `lag ${formatDuration(lag_seconds)}` : "up to date"} />`;

export function HealthPage() {
  const { status } = useApp();
  return html`
    <${PageHeader} title="Health" />
    <${RequestResult} request=${status}>
      ${({ time, problems, cameras, workers, streams, dead_letters, redis }) => html`
        ${problems.length
          ? html`<ul class="notice warning">${problems.map((problem) => html`<li>${capitaliseText(problem)}</li>`)}</ul>`
          : !status.error && html`<p class="notice success">Everything is working.</p>`}
        <dl class="metrics">
          <${BacklogMetric} title="Matcher backlog" stream=${streams.observations} />
          <${BacklogMetric} title="Archiver backlog" stream=${streams.journal} />
          <${Metric} title="Dead letters" value=${formatCount(dead_letters, "message")} note="that could not be read" />
          <${Metric} title="Redis memory" value=${formatMegabytes(redis.used_bytes)}
            note=${redis.limit_bytes ? `of ${formatMegabytes(redis.limit_bytes)}` : "no limit set"} />
        </dl>
        ${cameras.length > 0 && html`<h2>Cameras</h2><${Table} rows=${cameras} getKey=${getName} columns=${getCameraColumns(time)} />`}
        ${workers.length > 0 && html`<h2>Workers</h2><${Table} rows=${workers} getKey=${getName} columns=${WORKER_COLUMNS} />`}`}
    <//>`;
}
