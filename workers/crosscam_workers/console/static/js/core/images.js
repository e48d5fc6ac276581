// Decoding and cropping of query images. The server receives only a downscaled copy for detection, and the selected box.
// A box is [left, top, width, height] in pixels.

import { postJson } from "./api.js";

const MAX_SIDE_PIXELS = 1280;

/** Return an image element with the EXIF orientation applied. The caller must revoke its `src`. */
export async function loadImage(file) {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  try {
    await image.decode();
  } catch {
    URL.revokeObjectURL(image.src);
    throw new Error(`this browser cannot read “${file.name}” as an image`);
  }
  return image;
}

export const getFullBox = (image) => [0, 0, image.naturalWidth, image.naturalHeight];

export async function detectPeople(image) {
  const { boxes, width } = await postJson("detect", { image: encodeCrop(image, getFullBox(image)).image });
  return boxes.map((box) => box.map((coordinate) => (coordinate * image.naturalWidth) / width));
}

/** Return the `box` region of `image` as an item of the API's `pictures`. */
export function encodeCrop(image, box) {
  const scale = Math.min(1, MAX_SIDE_PIXELS / Math.max(box[2], box[3]));
  const [width, height] = box.slice(2).map((side) => Math.max(1, Math.round(side * scale)));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "grey", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(image, ...box, 0, 0, width, height);
  return { image: canvas.toDataURL("image/jpeg", 0.95).split(",")[1], box: [0, 0, width, height] };
}
