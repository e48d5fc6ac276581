// The label, severity and description of each camera state.

import { html } from "../core/preact.js";
import { Pill } from "./layout.js";

const CAMERA_STATES = {
  live: { label: "Live", severity: "success", description: "Waiting for a frame…" },
  connecting: { label: "Connecting", severity: "warning", description: "Connecting to the camera…" },
  reconnecting: { label: "Reconnecting", severity: "warning", description: "The connection was lost." },
  failed: { label: "Failed", severity: "error", description: "The camera cannot be read." },
  ended: { label: "Ended", description: "The recording has ended." },
  unserved: { label: "Not running", description: "No worker reads this camera." },
};

export const CameraStatePill = ({ state }) => html`<${Pill} severity=${CAMERA_STATES[state].severity}>${CAMERA_STATES[state].label}<//>`;
export const describeMissingPreview = ({ state, problem }) => problem ?? CAMERA_STATES[state].description;
