import { get, post, request, sessionPath } from "./api.js";

/** @import { Entry, Image, Message, Session } from "./types.js" */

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

/** @param {Entry} entry @returns {Promise<{name: string, text: string}[]>} */
export async function textFilesOf(entry) {
  return entry.text_files ? (await get(`api/entries/${entry.id}`)).text_files : [];
}

/** A stored message, in the form in which it can be sent again. @param {Entry} entry @returns {Promise<Message>} */
export async function messageOf(entry) {
  /** @param {Image & {media_type?: string}} stored */
  async function load({ url, handle, media_type }) {
    if (!handle) return url ?? "";
    const content = await (await request(blobPath(entry.id, handle))).blob();
    return dataUrl(new Blob([content], { type: media_type }));
  }
  // The byte order mark leaves the server no doubt that it is text.
  const texts = (await textFilesOf(entry)).map(async ({ name, text }) => ({
    name,
    url: await dataUrl(new Blob(["\ufeff", text], { type: "text/plain" })),
  }));
  const others = (entry.files ?? []).map(async (file) => ({ name: file.name, url: await load(file) }));
  const [images, files] = await Promise.all([
    Promise.all((entry.images ?? []).map(load)),
    Promise.all([...texts, ...others]),
  ]);
  const whole = entry.abridged ? await get(`api/entries/${entry.id}`) : entry;
  return { text: whole.typed_text ?? whole.text ?? "", images, files };
}

/** The message of a run that has not started. @param {string} runId @returns {Promise<Message>} */
export async function queuedMessage(runId) {
  /** @type {{input: Record<string, string>[]}} */
  const { input } = await get(`api/runs/${runId}/input`);
  /** @param {string} type */
  const parts = (type) => input.filter((part) => part.type === type);
  return {
    text: parts("input_text")
      .map((part) => part.text)
      .join("\n"),
    images: parts("input_image").map((part) => part.image_url),
    files: parts("input_file").map((part) => ({ name: part.filename, url: part.file_data ?? part.file_url })),
  };
}

/**
 * The shell command that a message stands for, if any. A pasted README may begin with an image, and must not be run.
 * @param {Message} message
 */
export function commandIn({ text, images, files }) {
  return /^!(?!\[)/.test(text) && !images.length && !files.length ? text.slice(1).trim() : null;
}

/** The `input` of a run. @param {Message} message */
export function inputOf({ text, images, files }) {
  const parts = [
    ...images.map((image_url) => ({ type: "input_image", image_url })),
    ...files.map(({ name, url }) => ({
      type: "input_file",
      filename: name,
      [url.startsWith("data:") ? "file_data" : "file_url"]: url,
    })),
  ];
  return parts.length ? [...(text ? [{ type: "input_text", text }] : []), ...parts] : text;
}

/**
 * Starts a turn: a run of the agent, or the person's own command.
 * @param {Pick<Session, "id" | "workspace">} session
 * @param {Message} message
 * @param {object} fields Of a run, other than its input.
 * @param {string} [key]
 */
export function sendMessage({ id, workspace }, message, fields, key) {
  const command = workspace ? commandIn(message) : null;
  return command === null
    ? post(`${sessionPath(id)}/runs`, { input: inputOf(message), ...fields, attended: true }, key)
    : post(`${sessionPath(id)}/commands`, { command, attended: true }, key);
}
