// An image in which one box is selected: by clicking a detection, by dragging, or with the arrow keys.

import { html, useRef } from "../core/preact.js";
import { Button } from "./layout.js";
import { getBoxStyle } from "./person.js";

const MIN_SIDE_PIXELS = 8;
const MIN_DRAG_PIXELS = 6;
const KEY_STEP_FRACTION = 0.02;
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clampValue = (value, min, max) => Math.max(min, Math.min(max, value));

/** `box`, `detections` and the argument of `onChange` are in the pixels of `image`. */
export function BoxEditor({ image, detections = [], box, onChange }) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const dragStart = useRef(null);

  function setClampedBox([left, top, boxWidth, boxHeight]) {
    const size = [clampValue(boxWidth, MIN_SIDE_PIXELS, width), clampValue(boxHeight, MIN_SIDE_PIXELS, height)];
    onChange([clampValue(left, 0, width - size[0]), clampValue(top, 0, height - size[1]), ...size]);
  }

  function startDrag(event) {
    if (event.isPrimary && event.button === 0) dragStart.current = [event.clientX, event.clientY];
  }

  function updateDrag(event) {
    const [editor, start] = [event.currentTarget, dragStart.current];
    if (!start || !event.buttons || !event.isPrimary) return;
    // Capture the pointer only after it has moved, so that a click still reaches the detection under it.
    const isDrag = Math.hypot(event.clientX - start[0], event.clientY - start[1]) >= MIN_DRAG_PIXELS;
    if (!isDrag && !editor.hasPointerCapture(event.pointerId)) return;
    editor.setPointerCapture(event.pointerId);
    const bounds = editor.getBoundingClientRect();
    const xs = [start[0], event.clientX].map((x) => width * clampValue((x - bounds.left) / bounds.width, 0, 1));
    const ys = [start[1], event.clientY].map((y) => height * clampValue((y - bounds.top) / bounds.height, 0, 1));
    setClampedBox([Math.min(...xs), Math.min(...ys), Math.abs(xs[1] - xs[0]), Math.abs(ys[1] - ys[0])]);
  }

  const endDrag = () => (dragStart.current = null);

  function handleKeyDown(event) {
    if (!ARROW_DIRECTIONS[event.key]) return;
    event.preventDefault();
    const [dx, dy] = ARROW_DIRECTIONS[event.key].map((sign) => sign * KEY_STEP_FRACTION * Math.max(width, height));
    const delta = event.shiftKey ? [0, 0, dx, dy] : [dx, dy, 0, 0];
    setClampedBox(box?.map((value, index) => value + delta[index]) ?? [0.4 * width, 0.2 * height, 0.2 * width, 0.6 * height]);
  }

  return html`
    <div class="box-editor" tabindex="0" role="application" style=${{ "--aspect-ratio": width / height }}
      aria-label="Image. Arrow keys move the box, and with Shift they resize it." onKeyDown=${handleKeyDown}
      onPointerDown=${startDrag} onPointerMove=${updateDrag} onPointerUp=${endDrag} onPointerCancel=${endDrag}>
      <img src=${image.src} alt="" draggable=${false} />
      ${box && html`<div class="selection" style=${getBoxStyle(box, width, height)} />`}
      ${detections.map((detection, index) => html`
        <${Button} class="box" style=${getBoxStyle(detection, width, height)} aria-label="Detected person ${index + 1}"
          aria-pressed=${detection === box} onClick=${() => onChange(detection)}>
          <span>${index + 1}</span>
        <//>`)}
    </div>`;
}
