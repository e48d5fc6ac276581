// The watchlist, with the dialogs that add and remove entries.

import { Dialog } from "../components/dialog.js";
import { ImagePicker, useFileDrop, useImagePicker } from "../components/image_picker.js";
import { Button, EmptyState, Field, PageHeader, RequestResult } from "../components/layout.js";
import { PersonLink, Thumbnail } from "../components/person.js";
import { WatchDialog } from "../components/watch_dialog.js";
import { deleteResource, getJson } from "../core/api.js";
import { formatDuration, formatTime } from "../core/format.js";
import { useInput } from "../core/hooks.js";
import { html, useEffect, useState } from "../core/preact.js";
import { usePolling } from "../core/requests.js";
import { getServerTime } from "../core/status.js";

export function WatchlistPage() {
  const request = usePolling(() => getJson("watchlist"), { intervalSeconds: 3 });
  const [dialog, setDialog] = useState(null); // { initialFiles } to add an entry, or { watch } to remove one
  useFileDrop((files) => dialog?.initialFiles || setDialog({ initialFiles: files }));

  function closeDialog() {
    setDialog(null);
    request.reload();
  }

  return html`
    <${PageHeader} title="Watchlist"><${Button} class="primary" onClick=${() => setDialog({ initialFiles: [] })}>Add someone<//><//>
    <${RequestResult} request=${request}>
      ${(watches) => watches.length
        ? html`
            <ul class="watchlist">
              ${watches.toReversed().map((watch) => html`
                <li class="card list-item" key=${watch.id}>
                  <${WatchSummary} watch=${watch} />
                  <${Button} class="small" onClick=${() => setDialog({ watch })}>Remove<//>
                </li>`)}
            </ul>`
        : html`<${EmptyState} title="Nobody is on the watchlist">Add someone by image or number, and an alert is raised when a camera sees them.<//>`}
    <//>
    ${dialog && html`<${dialog.watch ? RemoveWatchDialog : AddWatchDialog} ...${dialog} onClose=${closeDialog} />`}`;
}

function AddWatchDialog({ initialFiles, onClose }) {
  const picker = useImagePicker();
  const identityInput = useInput();
  const hasImages = picker.items.length > 0;
  useEffect(() => void picker.addFiles(initialFiles), []);
  useFileDrop(picker.addFiles);
  const getQueryPerson = async () =>
    identityInput.value && !hasImages ? { identity: Number(identityInput.value) } : { pictures: await picker.encodeCrops() };
  return html`
    <${WatchDialog} getQueryPerson=${getQueryPerson} onClose=${onClose}>
      <${ImagePicker} picker=${picker} />
      ${!hasImages && html`<${Field} label="Or a person’s number"><input type="number" min="1" ...${identityInput} /><//>`}
    <//>`;
}

const RemoveWatchDialog = ({ watch, onClose }) => html`
  <${Dialog} title="Remove from the watchlist?" confirmLabel="Remove" isDestructive
    onConfirm=${() => deleteResource(`watchlist/${watch.id}`)} onClose=${onClose}>
    <div class="list-item"><${WatchSummary} watch=${watch} /></div>
  <//>`;

const WatchSummary = ({ watch }) => html`
  <${Thumbnail} src="api/watchlist/${watch.id}/crop.jpg" />
  <div class="grow">
    <h2>${watch.label}</h2>
    <p>${watch.identity ? html`<${PersonLink} identity=${watch.identity} />` : "By image"}</p>
    <p class="muted">Added ${formatTime(watch.added)}</p>
    <p class="muted" title=${formatTime(watch.expires)}>Expires in ${formatDuration(watch.expires - getServerTime())}</p>
  </div>`;
