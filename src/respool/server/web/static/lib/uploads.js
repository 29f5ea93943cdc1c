// A file's kind is told from its bytes, since names and media types are often missing or wrong.
// The server decodes text. The page only refuses at once what could not be sent.

import { bytes } from "./format.js";
import { dataUrl } from "./messages.js";

const MAX_BYTES = 20_000_000;
const MAX_TEXT_BYTES = 1_000_000;

/** @type {[RegExp, string][]} */
const SIGNATURES = [
  [/^\x89PNG\r\n/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8[79]a/, "image/gif"],
  [/^RIFF.{4}WEBP/s, "image/webp"],
  [/^%PDF-/, "application/pdf"],
  // The byte order marks of UTF-16 and UTF-32.
  [/^(\xff\xfe|\xfe\xff|\0\0\xfe\xff)/, "text/plain"],
];

/**
 * Reads a file for a message, or throws an error that says why it cannot be attached.
 * @param {File} file
 * @returns {Promise<{name: string, url: string, isImage: boolean}>}
 */
export async function readUpload(file) {
  const { name, size } = file;
  const start = await file
    .slice(0, MAX_TEXT_BYTES)
    .arrayBuffer()
    .catch(() => {
      throw new Error(`${name} cannot be read. If it is a folder, attach the files in it.`);
    });
  if (!size) throw new Error(`${name} is empty.`);
  const head = String.fromCharCode(...new Uint8Array(start.slice(0, 12)));
  const signed = SIGNATURES.find(([signature]) => signature.test(head))?.[1];
  if (!signed && new Uint8Array(start).includes(0))
    throw new Error(`${name} is not text, a PDF, or a PNG, JPEG, GIF or WebP image.`);

  const type = signed ?? "text/plain";
  const [limit, kind] =
    type === "text/plain" ? [MAX_TEXT_BYTES, "A text file"] : [MAX_BYTES, "An image or a PDF"];
  if (size > limit)
    throw new Error(`${name} is too large (${bytes(size)}). ${kind} may have ${bytes(limit)}.`);
  return { name, url: await dataUrl(new Blob([file], { type })), isImage: type.startsWith("image/") };
}
