// Query images of one person, added by drop, paste or file dialog, with a selected box in each.

import { formatCount } from "../core/format.js";
import { useEventListener } from "../core/hooks.js";
import { detectPeople, encodeCrop, getFullBox, loadImage } from "../core/images.js";
import { html, useEffect, useRef, useState } from "../core/preact.js";
import { BoxEditor } from "./box_editor.js";
import { Icon } from "./icons.js";
import { Button, ErrorMessage, Spinner } from "./layout.js";

const MAX_IMAGES = 8;

/** The state of an `ImagePicker`. Each item has `image` and `box`, and later `detections` or `detectionError`. */
export function useImagePicker() {
  const [items, setItems] = useState([]);
  const [error, setError] = useState(null);
  const itemsRef = useRef(items); // async functions read the items before the next render
  const replaceItems = (newItems) => setItems((itemsRef.current = newItems));
  const updateItem = (image, getChanges) =>
    replaceItems(itemsRef.current.map((item) => (item.image === image ? { ...item, ...getChanges(item) } : item)));
  useEffect(() => () => itemsRef.current.forEach(({ image }) => URL.revokeObjectURL(image.src)), []);

  async function addFile(file) {
    if (itemsRef.current.length >= MAX_IMAGES) throw new Error(`at most ${MAX_IMAGES} images can be added`);
    const image = await loadImage(file);
    const detectionPromise = detectPeople(image).then(
      (detections) => updateItem(image, ({ box }) => ({ detections, box: box ?? (detections.length === 1 ? detections[0] : null) })),
      (detectionError) => updateItem(image, () => ({ detectionError })),
    );
    replaceItems([...itemsRef.current, { image, box: null, detectionPromise }]);
  }

  async function addFiles(files) {
    setError(null);
    for (const file of files) await addFile(file).catch(setError);
  }

  function removeImage(image) {
    URL.revokeObjectURL(image.src);
    replaceItems(itemsRef.current.filter((item) => item.image !== image));
    setError(null);
  }

  /** Return the API's `pictures`, after waiting for the detections of images that have no box. */
  async function encodeCrops() {
    await Promise.all(itemsRef.current.map((item) => item.box ?? item.detectionPromise));
    if (!itemsRef.current.length) throw new Error("add an image of the person first");
    return itemsRef.current.map(({ image, box }, index) => {
      if (!box) throw new Error(`select the person in image ${index + 1}: pick a detection or draw a box`);
      return encodeCrop(image, box);
    });
  }

  return { items, error, addFiles, removeImage, encodeCrops, setBox: (image, box) => updateItem(image, () => ({ box })) };
}

export function ImagePicker({ picker: { items, error, addFiles, removeImage, setBox } }) {
  function handleChange({ target }) {
    addFiles([...target.files]);
    target.value = "";
  }
  return html`
    <div class="stack image-picker">
      ${items.map(({ image, box, detections, detectionError }) => html`
        <div class="stack compact" key=${image.src}>
          <${BoxEditor} image=${image} detections=${detections} box=${box} onChange=${(newBox) => setBox(image, newBox)} />
          <div class="row">
            <div class="grow"><${SelectionHint} box=${box} detections=${detections} error=${detectionError} /></div>
            <${Button} class="small" onClick=${() => setBox(image, getFullBox(image))}>Whole image<//>
            <${Button} class="small" onClick=${() => removeImage(image)}>Remove<//>
          </div>
        </div>`)}
      <${ErrorMessage} error=${error} />
      <label class="dropzone ${items.length ? "" : "large"}">
        <${Icon} name="image" />
        <span>${items.length ? "Add another image of the same person" : "Drop, paste or choose an image"}</span>
        <input class="visually-hidden" type="file" accept="image/*" multiple onChange=${handleChange} />
      </label>
    </div>`;
}

function SelectionHint({ box, detections, error }) {
  if (box) return html`<p class="muted">Drag to draw another box. Arrow keys move it; Shift resizes.</p>`;
  if (!detections && !error) return html`<${Spinner} label="Detecting people…" />`;
  const hint = detections?.length
    ? `${formatCount(detections.length, "person", "people")} found. Pick one, or draw a box.`
    : "Nobody found. Draw a box around the person.";
  return html`<${ErrorMessage} error=${error} /><p>${hint}</p>`;
}

/** Pass the files that are dropped or pasted anywhere on the page to `onFiles`. */
export function useFileDrop(onFiles) {
  function handleTransfer(event) {
    const files = [...(event.dataTransfer ?? event.clipboardData).files];
    if (!files.length) return;
    event.preventDefault();
    onFiles(files);
  }
  useEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  useEventListener("drop", handleTransfer);
  useEventListener("paste", handleTransfer);
}
