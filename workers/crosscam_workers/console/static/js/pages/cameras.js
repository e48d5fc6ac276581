// Live previews with boxes and identities, followed by the most recently seen people.

import { CameraStatePill, describeMissingPreview } from "../components/camera_state.js";
import { Icon } from "../components/icons.js";
import { Button, EmptyState, PageHeader, Pill, RequestResult } from "../components/layout.js";
import { PersonCards, getBoxStyle, getHueStyle, getJpegUrl, getPersonUrl } from "../components/person.js";
import { buildUrl, getJson } from "../core/api.js";
import { formatTime } from "../core/format.js";
import { useApp } from "../core/hooks.js";
import { html, useEffect, useMemo, useRef, useState } from "../core/preact.js";
import { usePolling } from "../core/requests.js";

const PREVIEW_INTERVAL_SECONDS = 0.3;
const STALE_TIMEOUT_MS = 4000;
const isInactive = ({ state }) => state === "ended" || state === "unserved";

export function CamerasPage() {
  const { status } = useApp();
  const recentPeople = usePolling(() => getJson("people", { limit: 12 }), { intervalSeconds: 2 });
  return html`
    <${PageHeader} title="Cameras" />
    <${RequestResult} request=${status}>
      ${({ cameras }) => cameras.length
        ? html`
            <div class="cameras ${cameras.every(isInactive) ? "idle" : ""}">
              ${cameras.map((camera) => html`<${CameraTile} key=${camera.name} camera=${camera} />`)}
            </div>`
        : html`<${EmptyState} title="No cameras">They appear here once a site runs on this data directory.<//>`}
    <//>
    ${recentPeople.data?.length > 0 && html`
      <div class="row space-between"><h2>Recently seen</h2><a href="#/people">All people</a></div>
      <${PersonCards} people=${recentPeople.data} />`}`;
}

function useIsInViewport(elementRef) {
  const [isInViewport, setIsInViewport] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => setIsInViewport(entries.at(-1).isIntersecting));
    observer.observe(elementRef.current);
    return () => observer.disconnect();
  }, []);
  return isInViewport;
}

function CameraTile({ camera }) {
  const { name, state } = camera;
  const { status } = useApp();
  const [isEnlarged, setIsEnlarged] = useState(false);
  const tileRef = useRef();
  const isLive = state === "live";
  const isEnabled = useIsInViewport(tileRef) && isLive;
  const { data } = usePolling(() => getJson("preview", { camera: name }), { intervalSeconds: PREVIEW_INTERVAL_SECONDS, isEnabled });
  const lastChangeTime = useMemo(() => performance.now(), [data?.time]);
  const preview = isLive && data;
  const isStale = preview && performance.now() - lastChangeTime > STALE_TIMEOUT_MS;
  return html`
    <section class="card tile ${isEnlarged ? "large" : ""}" aria-label=${name} ref=${tileRef}>
      <div class="preview ${isStale ? "stale" : ""}">
        ${preview ? html`<${PreviewFrame} cameraName=${name} ...${preview} />` : html`<p><${Icon} name="cameras" />${describeMissingPreview(camera)}</p>`}
      </div>
      <div class="row">
        <a class="truncated grow" href=${buildUrl("#/people", { camera: name })} title="People seen at ${name}">${name}</a>
        ${preview && html`<span class="muted">${formatTime(preview.time)}</span>`}
        ${isStale || (isLive && status.error) ? html`<${Pill} severity="warning">No new frame<//>` : html`<${CameraStatePill} state=${state} />`}
        ${isLive && html`<${Button} class="small enlarge" onClick=${() => setIsEnlarged(!isEnlarged)}>${isEnlarged ? "Shrink" : "Enlarge"}<//>`}
      </div>
    </section>`;
}

const PreviewFrame = ({ cameraName, jpeg, width, height, people }) => html`
  <div class="frame" style=${{ "--aspect-ratio": width / height }}>
    <img src=${getJpegUrl(jpeg)} alt="Live image of ${cameraName}" />
    ${people.map(({ identity, box }) => identity
      ? html`
          <a key=${identity} class="box" href=${getPersonUrl(identity)} aria-label="Person ${identity}"
            style=${{ ...getBoxStyle(box, width, height), ...getHueStyle(identity) }}><span>${identity}</span></a>`
      : html`<span class="box unidentified" style=${getBoxStyle(box, width, height)} />`)}
  </div>`;
