// The merge, split and forget dialogs. `person` is the response of GET /people/{identity} at the time the dialog opened.

import { deleteResource, getJson, postJson } from "../core/api.js";
import { formatCount } from "../core/format.js";
import { useApp } from "../core/hooks.js";
import { html, useEffect, useState } from "../core/preact.js";
import { useRequest } from "../core/requests.js";
import { Dialog } from "./dialog.js";
import { Button, Field, RequestResult } from "./layout.js";
import { Crop, PersonName, PersonThumbnails, ThumbnailList, getPersonUrl } from "./person.js";

const MAX_SUGGESTIONS = 8;

const PersonSummary = ({ person }) => html`<${PersonThumbnails} person=${person}> · ${formatCount(person.appearances.length, "appearance")}<//>`;

/** Return a function that shows a success toast and clears the search results, which a correction invalidates. */
function useCorrectionReporter() {
  const { search, showToast } = useApp();
  return (content, href) => {
    search.setIdentity(null);
    showToast({ content, href, severity: "success" });
  };
}

/** Return the best match of each of the other identities that are most similar to `identity`. */
async function fetchMergeSuggestions(identity) {
  const matchesByIdentity = Map.groupBy(await postJson("search", { identity, top: 200 }), (match) => match.identity);
  matchesByIdentity.delete(identity);
  return [...matchesByIdentity.values()].slice(0, MAX_SUGGESTIONS).map(([match]) => match);
}

function MergeSelectionDialog({ person, onSelect, onClose }) {
  const [identityText, setIdentityText] = useState("");
  const suggestions = useRequest();
  useEffect(() => void suggestions.run(() => fetchMergeSuggestions(person.identity)), []);

  async function fetchOtherPerson() {
    const otherPerson = await getJson(`people/${Number(identityText)}`);
    if (otherPerson.identity === person.identity) throw new Error(`that is person ${person.identity} already`);
    return otherPerson;
  }

  return html`
    <${Dialog} title="Who else is person ${person.identity}?" confirmLabel="Compare"
      onConfirm=${fetchOtherPerson} onSuccess=${onSelect} onClose=${onClose}>
      <${RequestResult} request=${suggestions}>
        ${(matches) => matches.length > 0 && html`
          <p class="muted">The most similar come first.</p>
          <div class="people small">
            ${matches.map(({ id, identity }) => html`
              <${Button} key=${identity} class="person-card" aria-pressed=${identityText === String(identity)}
                onClick=${() => setIdentityText(String(identity))}>
                <${Crop} appearanceId=${id} /><${PersonName} identity=${identity} />
              <//>`)}
          </div>`}
      <//>
      <${Field} label="Person number">
        <input type="number" min="1" required autofocus value=${identityText} onInput=${({ target }) => setIdentityText(target.value)} />
      <//>
    <//>`;
}

export function MergeDialog({ person, onChange, onClose }) {
  const [otherPerson, setOtherPerson] = useState(null);
  const reportCorrection = useCorrectionReporter();
  if (!otherPerson) return html`<${MergeSelectionDialog} person=${person} onSelect=${setOtherPerson} onClose=${onClose} />`;

  async function mergePeople() {
    const { identity } = await postJson(`people/${person.identity}/merge`, { other: otherPerson.identity });
    location.replace(getPersonUrl(identity));
    onChange();
    reportCorrection(`Merged into person ${identity}.`);
  }

  return html`
    <${Dialog} title="Merge person ${person.identity} and person ${otherPerson.identity}?" confirmLabel="Merge"
      onConfirm=${mergePeople} onClose=${onClose}>
      <${PersonSummary} person=${person} />
      <${PersonSummary} person=${otherPerson} />
      <p>They become one person, under the older number.</p>
    <//>`;
}

export function SplitDialog({ person, appearance, onChange, onClose }) {
  const reportCorrection = useCorrectionReporter();

  async function splitAppearance() {
    const { identity } = await postJson(`appearances/${appearance.id}/split`);
    onChange();
    reportCorrection(`That appearance is now person ${identity}.`, getPersonUrl(identity));
  }

  return html`
    <${Dialog} title="Is this someone else?" confirmLabel="Split off" onConfirm=${splitAppearance} onClose=${onClose}>
      <${ThumbnailList} appearances=${[appearance]}>Gets a new number<//>
      <${ThumbnailList} appearances=${person.appearances.filter((other) => other !== appearance)}>
        Stays <${PersonName} identity=${person.identity} />
      <//>
    <//>`;
}

export function ForgetDialog({ person, onClose }) {
  const { alerts, showToast } = useApp();
  const reportCorrection = useCorrectionReporter();

  async function forgetPerson() {
    // The server refuses if another identity has been merged in since `person` was loaded. An empty list is sent too.
    const erased = await deleteResource(`people/${person.identity}?merged_identities=${person.merged_identities.join(",")}`);
    location.replace("#/people");
    alerts.reload();
    reportCorrection(`Forgot person ${person.identity}: ${formatCount(erased.appearances, "appearance")} and ${formatCount(erased.alerts, "alert")} erased.`);
    if (!erased.archive_rewritten || !erased.redis_rewritten) {
      showToast({ content: "Not every file could be rewritten, so erased data may remain on disk.", severity: "error" });
    }
  }

  return html`
    <${Dialog} title="Forget person ${person.identity}?" confirmLabel="Forget permanently" isDestructive onConfirm=${forgetPerson} onClose=${onClose}>
      <${PersonSummary} person=${person} />
      <p>This erases their appearances, images, events and alerts, and any watch on their number or made from their images. They are masked in other people’s frames. It cannot be undone.</p>
    <//>`;
}
