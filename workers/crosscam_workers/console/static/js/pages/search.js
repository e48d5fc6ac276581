// Search by images or by identity.

import { ImagePicker, useFileDrop, useImagePicker } from "../components/image_picker.js";
import { Button, EmptyState, ErrorMessage, Form, PageHeader, RequestResult, Spinner } from "../components/layout.js";
import { AppearanceImages, PersonName, PersonThumbnails, getPersonUrl } from "../components/person.js";
import { DEFAULT_FILTERS, SearchFilters, buildFilterParameters } from "../components/search_filters.js";
import { WatchDialog } from "../components/watch_dialog.js";
import { getJson, postJson } from "../core/api.js";
import { formatCount, formatTimeRange } from "../core/format.js";
import { useApp } from "../core/hooks.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../core/preact.js";
import { useRequest } from "../core/requests.js";

const PAGE_SIZE = 24;
const MAX_RESULTS = 200;

const fetchMatches = async (parameters) => ({ parameters, matches: await postJson("search", parameters) });

/** The query and its results. `App` holds this state, so that it persists while another page is shown. */
export function useSearch(status) {
  const [identity, setIdentityState] = useState(null);
  const [filters, setFilters] = useState(DEFAULT_FILTERS);
  const picker = useImagePicker();
  const person = useRequest();
  const results = useRequest();
  const getQueryPerson = async () => (identity ? { identity } : { pictures: await picker.encodeCrops() });

  /** Clear the results. With `newIdentity` null, the query is the picker's images. */
  function setIdentity(newIdentity) {
    setIdentityState(newIdentity);
    person.reset();
    results.reset();
    if (newIdentity) person.run(() => getJson(`people/${newIdentity}`));
  }

  function submitQuery() {
    results.reset();
    results.run(async () => fetchMatches({ ...(await getQueryPerson()), ...buildFilterParameters(filters, status), top: PAGE_SIZE }));
  }

  function searchByIdentity(newIdentity) {
    setFilters(DEFAULT_FILTERS);
    setIdentity(newIdentity);
    results.run(() => fetchMatches({ identity: newIdentity, ...buildFilterParameters(DEFAULT_FILTERS, status), top: PAGE_SIZE }));
  }

  return { identity, setIdentity, filters, setFilters, picker, person, results, getQueryPerson, submitQuery, searchByIdentity };
}

export function SearchPage({ query }) {
  const { search } = useApp();
  const { identity, picker } = search;
  const [isWatchDialogOpen, setIsWatchDialogOpen] = useState(false);
  useLayoutEffect(() => {
    const requestedIdentity = Number(query.get("identity"));
    if (!requestedIdentity) return;
    history.replaceState(null, "", "#/search"); // so that Back shows the results without repeating the search
    search.searchByIdentity(requestedIdentity);
  }, []);
  useFileDrop((files) => {
    if (identity) search.setIdentity(null);
    picker.addFiles(files);
  });
  return html`
    <${PageHeader} title="Search" />
    <div class="search">
      <${Form} class="card stack" onSubmit=${search.submitQuery}>
        ${identity
          ? html`
              <${RequestResult} request=${search.person}>${(person) => html`<${PersonThumbnails} person=${person} />`}<//>
              <${Button} onClick=${() => search.setIdentity(null)}>Use images instead<//>`
          : html`<${ImagePicker} picker=${picker} />`}
        <${SearchFilters} filters=${search.filters} onChange=${search.setFilters} />
        <div class="row">
          <button class="primary grow">Search</button>
          ${(identity || picker.items.length > 0) && html`<${Button} onClick=${() => setIsWatchDialogOpen(true)}>Watch<//>`}
        </div>
      <//>
      <section class="stack" aria-label="Results">
        <${search.results.data ? SearchResults : ResultsPlaceholder} results=${search.results} />
      </section>
    </div>
    ${isWatchDialogOpen && html`<${WatchDialog} getQueryPerson=${search.getQueryPerson} onClose=${() => setIsWatchDialogOpen(false)} />`}`;
}

function ResultsPlaceholder({ results: { isPending, error } }) {
  if (isPending) return html`<${Spinner} label="Searching…" />`;
  if (error) return html`<${ErrorMessage} error=${error} />`;
  return html`
    <${EmptyState} title="Find someone in the archive">
      Add an image that shows the person from head to foot. The search compares clothing and body shape, not faces.
    <//>`;
}

function SearchResults({ results }) {
  const { parameters, matches } = results.data;
  const likelyMatches = matches.filter((match) => match.likely);
  const otherMatches = matches.filter((match) => !match.likely);
  const headingRef = useRef();
  useEffect(() => {
    // In a narrow viewport, the results are below the form.
    if (headingRef.current.getBoundingClientRect().top > innerHeight / 2) headingRef.current.scrollIntoView();
  }, []);
  const loadMore = () => results.run(() => fetchMatches({ ...parameters, top: Math.min(MAX_RESULTS, 3 * parameters.top) }));
  const explanation = matches.length ? "These are the nearest, and probably other people." : "The archive has nothing from these cameras and times.";
  return html`
    ${likelyMatches.length
      ? html`<h2 ref=${headingRef}>${formatCount(likelyMatches.length, "likely match", "likely matches")}</h2><${MatchList} matches=${likelyMatches} />`
      : html`<p class="notice warning" role="status" ref=${headingRef}><strong>Nobody is a likely match.</strong> ${explanation}</p>`}
    ${otherMatches.length > 0 && html`${likelyMatches.length > 0 && html`<h2>Less similar</h2>`}<${MatchList} matches=${otherMatches} isUnlikely />`}
    <${ErrorMessage} error=${results.error} />
    ${matches.length === parameters.top && parameters.top < MAX_RESULTS && html`<${Button} onClick=${loadMore}>Show more<//>`}`;
}

const MatchList = ({ matches, isUnlikely }) => html`
  <ol class="matches ${isUnlikely ? "unlikely" : ""}">
    ${matches.map((match) => html`
      <li key=${match.id}>
        <a class="card stack compact" href=${getPersonUrl(match.identity, match.id)}>
          <${AppearanceImages} appearance=${match} />
          <div class="row space-between">
            <${PersonName} identity=${match.identity} />
            <span class="muted" title="The probability that this is the person.">probability ${match.score.toFixed(2)}</span>
          </div>
          <p class="muted">${match.camera} · ${formatTimeRange(match.since, match.until)}</p>
        </a>
      </li>`)}
  </ol>`;
