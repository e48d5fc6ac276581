// The list of alerts, newest first, and the toast that announces a new alert on other pages.

import { Icon } from "../components/icons.js";
import { Button, EmptyState, PageHeader, Pill, RequestResult } from "../components/layout.js";
import { PersonLink, Thumbnail, getJpegUrl } from "../components/person.js";
import { MAX_ALERTS } from "../core/alerts.js";
import { formatTime } from "../core/format.js";
import { useApp } from "../core/hooks.js";
import { html } from "../core/preact.js";

const TRIGGER_LABELS = { watched: "Seen at", enters: "Entered at", stays: "Stayed at", moves: "Arrived at", silent: "No frames from" };

const getTitle = (alert) => alert.label ?? alert.rule;
const describeTrigger = (alert) => `${TRIGGER_LABELS[alert.when] ?? "At"} ${alert.camera}`;
const AlertThumbnail = ({ alert }) =>
  alert.crop_jpeg ? html`<${Thumbnail} src=${getJpegUrl(alert.crop_jpeg)} />` : html`<span class="thumbnail crop"><${Icon} name="alerts" /></span>`;

export function AlertsPage() {
  const { alerts } = useApp();
  const { unread, markAsRead } = alerts;
  return html`
    <${PageHeader} title="Alerts"><${Button} disabled=${!unread.length} onClick=${() => markAsRead(unread)}>Mark all as read<//><//>
    <${RequestResult} request=${alerts}>
      ${(entries) => entries.length
        ? html`
            <ol class="stack compact alerts">
              ${entries.map((alert) => html`
                <${AlertItem} key=${alert.id} alert=${alert} isUnread=${unread.includes(alert)} onRead=${() => markAsRead([alert])} />`)}
            </ol>
            ${entries.length >= MAX_ALERTS && html`<p class="muted">These are the latest ${MAX_ALERTS}.</p>`}`
        : html`
            <${EmptyState} title="No alerts">
              An alert is raised when someone on the <a href="#/watchlist">watchlist</a> is seen, or a rule in the site file matches.
            <//>`}
    <//>`;
}

function AlertItem({ alert, isUnread, onRead }) {
  const { withdrawal } = alert;
  return html`
    <li class="card list-item ${withdrawal ? "withdrawn" : ""} ${isUnread ? "unread" : ""}">
      <${AlertThumbnail} alert=${alert} />
      <div class="grow">
        <div class="row">
          <h2>${getTitle(alert)}</h2>
          ${withdrawal && html`<${Pill}>Withdrawn<//>`}
          ${isUnread && html`<${Pill} severity="error">New<//>`}
        </div>
        <p>${describeTrigger(alert)} · ${formatTime(alert.time)}</p>
        ${alert.identity && html`
          <p class="muted">
            <${PersonLink} identity=${alert.identity} />
            ${alert.label && alert.rule !== alert.when && ` · rule ${alert.rule}`}
            ${!alert.withdraws && ` · confidence ${Math.round(100 * alert.confidence)}%`}
          </p>`}
        ${withdrawal && html`<p class="muted">Withdrawn at ${formatTime(withdrawal.time)}: the match behind it no longer holds.</p>`}
      </div>
      ${isUnread && html`<${Button} class="small" onClick=${onRead}>Mark as read<//>`}
    </li>`;
}

export const createAlertToast = (alert) => ({
  content: html`
    <${AlertThumbnail} alert=${alert} />
    <span><strong>${alert.withdraws ? "Alert withdrawn" : getTitle(alert)}</strong><br />${describeTrigger(alert)}</span>`,
  severity: alert.withdraws ? "" : "error",
  href: "#/alerts",
});
