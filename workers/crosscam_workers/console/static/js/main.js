// The root component: routing, navigation, and the state that all pages share.

import { Icon } from "./components/icons.js";
import { EmptyState } from "./components/layout.js";
import { Toasts, useToasts } from "./components/toasts.js";
import { useAlerts } from "./core/alerts.js";
import { sessionEvents } from "./core/api.js";
import { formatSentence } from "./core/format.js";
import { AppContext, useApp, useEventListener, useLatest } from "./core/hooks.js";
import { html, render, useLayoutEffect, useRef, useState } from "./core/preact.js";
import { usePolling } from "./core/requests.js";
import { fetchStatus } from "./core/status.js";
import { AlertsPage, createAlertToast } from "./pages/alerts.js";
import { AuditPage } from "./pages/audit.js";
import { CamerasPage } from "./pages/cameras.js";
import { HealthPage } from "./pages/health.js";
import { PeoplePage } from "./pages/people.js";
import { PersonPage } from "./pages/person.js";
import { SearchPage, useSearch } from "./pages/search.js";
import { WatchlistPage } from "./pages/watchlist.js";

const SECTIONS = [
  { name: "cameras", title: "Cameras", Page: CamerasPage },
  { name: "people", title: "People", Page: PeoplePage, DetailPage: PersonPage },
  { name: "search", title: "Search", Page: SearchPage },
  { name: "watchlist", title: "Watchlist", Page: WatchlistPage },
  { name: "alerts", title: "Alerts", Page: AlertsPage },
  { name: "health", title: "Health", Page: HealthPage },
  { name: "audit", title: "Audit", Page: AuditPage },
];

/** Parse "#/section/identity?query". `navigationCount` is the page's key, so each navigation mounts a new page. */
function parseRoute(navigationCount) {
  const [path, query] = location.hash.split("?");
  const [, name, identityText] = path.split("/");
  const section = SECTIONS.find((candidate) => candidate.name === name) ?? SECTIONS[0];
  const identity = Number(identityText);
  const Page = (identity && section.DetailPage) || section.Page;
  return { section, Page, identity, query: new URLSearchParams(query), navigationCount };
}

function App() {
  const [route, setRoute] = useState(() => parseRoute(0));
  const [isSessionValid, setIsSessionValid] = useState(true);
  const [routeRef, mainRef] = [useLatest(route), useRef()];
  const { toasts, showToast, dismissToast } = useToasts();
  const status = usePolling(fetchStatus, { intervalSeconds: 2, isEnabled: isSessionValid });
  const onAlert = (alert) => routeRef.current.Page !== AlertsPage && showToast(createAlertToast(alert));
  const alerts = useAlerts({ isEnabled: isSessionValid, onAlert });
  const search = useSearch(status);

  useEventListener("hashchange", () => setRoute((previous) => parseRoute(previous.navigationCount + 1)));
  useEventListener("expired", () => setIsSessionValid(false), sessionEvents);
  useLayoutEffect(() => {
    if (route.navigationCount) mainRef.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [route]);

  return html`
    <${AppContext.Provider} value=${{ status, alerts, search, showToast }}>
      <${Navigation} currentSection=${route.section} />
      <main tabindex="-1" ref=${mainRef}>
        ${isSessionValid
          ? html`
              ${status.error && html`<${ErrorBanner} error=${status.error} />`}
              <div class="stack" key=${route.navigationCount}><${route.Page} identity=${route.identity} query=${route.query} /></div>`
          : html`
              <${EmptyState} title="The token is no longer valid">
                Open the link that Crosscam printed when it last started, or <a href="./">enter the token</a>.
              <//>`}
      </main>
      <${Toasts} toasts=${toasts} onDismiss=${dismissToast} />
    <//>`;
}

function Navigation({ currentSection }) {
  const { status, alerts } = useApp();
  const unreadCount = alerts.unread.length;
  useLayoutEffect(() => {
    document.title = `${unreadCount ? `(${unreadCount}) ` : ""}${currentSection.title} · Crosscam`;
  }, [unreadCount, currentSection]);
  const badges = {
    alerts: html`<${Badge} count=${unreadCount} severity="error" label="unread" />`,
    health: html`<${Badge} count=${status.data?.problems.length} severity="warning" label="problems" />`,
  };
  return html`
    <nav aria-label="Pages">
      <div class="brand"><img src="icon.svg" alt="" /><strong>Crosscam</strong><span class="muted truncated">${status.data?.site}</span></div>
      ${SECTIONS.map(({ name, title }) => html`
        <a href="#/${name}" aria-current=${name === currentSection.name ? "page" : null}><${Icon} name=${name} />${title}${badges[name]}</a>`)}
    </nav>`;
}

const Badge = ({ count, severity, label }) =>
  count > 0 && html`<span class="badge ${severity}" aria-label="${count} ${label}">${count > 99 ? "99+" : count}</span>`;

function ErrorBanner({ error }) {
  const effect = error.status ? "Live previews, alerts and the watchlist are unavailable; the archive can still be searched." : "What you see may be out of date.";
  return html`<p class="notice error banner" role="alert"><strong>${formatSentence(error.message)}</strong> ${effect} Retrying…</p>`;
}

render(html`<${App} />`, document.getElementById("app"));
