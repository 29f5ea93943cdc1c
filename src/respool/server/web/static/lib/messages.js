import { request } from "./api.js";

/** @import { Entry, Image, Message } from "./types.js" */

/** @param {string} entryId @param {string} handle */
export const blobPath = (entryId, handle) => `api/entries/${entryId}/blobs/${handle}`;

/** @param {Blob} blob @returns {Promise<string>} */
export function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${reader.result}`);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** A stored message, in the form in which it can be sent again. @param {Entry} entry @returns {Promise<Message>} */
export async function messageOf(entry) {
  /** @param {Image} image */
  const load = async (image) =>
    image.url ?? dataUrl(await (await request(blobPath(entry.id, image.handle ?? ""))).blob());
  return { text: entry.text ?? "", images: await Promise.all((entry.images ?? []).map(load)) };
}

/** The `input` of a run. @param {Message} message */
export function inputOf({ text, images }) {
  const parts = images.map((image_url) => ({ type: "input_image", image_url }));
  return images.length ? [...(text ? [{ type: "input_text", text }] : []), ...parts] : text;
}
