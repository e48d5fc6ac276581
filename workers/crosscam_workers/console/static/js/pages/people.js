// A paginated list of the most recently seen people.

import { Button, EmptyState, Form, PageHeader, RequestResult, Select } from "../components/layout.js";
import { PersonCards, getPersonUrl } from "../components/person.js";
import { buildUrl, getJson } from "../core/api.js";
import { useApp, useInput } from "../core/hooks.js";
import { html, useState } from "../core/preact.js";
import { usePolling } from "../core/requests.js";
import { listArchivedCameras } from "../core/status.js";

const PAGE_SIZE = 48;

export function PeoplePage({ query }) {
  const [camera, skip] = [query.get("camera") ?? "", Number(query.get("skip")) || 0];
  const [isPaused, setIsPaused] = useState(false);
  const identityInput = useInput();
  const request = usePolling(() => getJson("people", { camera, skip, limit: PAGE_SIZE + 1 }), { intervalSeconds: 2, isEnabled: !isPaused });
  const cameraOptions = [...new Set([...listArchivedCameras(useApp().status), camera])].filter(Boolean).map((name) => [name, name]);
  const getPageUrl = (offset) => buildUrl("#/people", { camera, skip: Math.max(0, skip + offset) });
  return html`
    <${PageHeader} title="People">
      <${Select} aria-label="Camera" options=${[["", "All cameras"], ...cameraOptions]} value=${camera}
        onChange=${({ target }) => (location.hash = buildUrl("#/people", { camera: target.value }))} />
      <${Form} class="row" onSubmit=${() => (location.hash = getPersonUrl(Number(identityInput.value)))}>
        <input class="identity-input" type="number" min="1" required placeholder="Number" aria-label="Person number" ...${identityInput} />
        <button>Go</button>
      <//>
      <${Button} title="Pause updates of the list" onClick=${() => setIsPaused(!isPaused)}>${isPaused ? "Resume" : "Pause"}<//>
    <//>
    <${RequestResult} request=${request}>
      ${(people) => html`
        ${people.length
          ? html`<${PersonCards} people=${people.slice(0, PAGE_SIZE)} />`
          : html`<${EmptyState} title="Nobody here yet">People appear a moment after a camera sees them.<//>`}
        <div class="row">
          ${skip > 0 && html`<a class="button" href=${getPageUrl(-PAGE_SIZE)}>Newer</a>`}
          ${people.length > PAGE_SIZE && html`<a class="button" href=${getPageUrl(PAGE_SIZE)}>Older</a>`}
        </div>`}
    <//>`;
}
