// Sends files to the server, which imports the sessions in them.

import { ApiError, doWithout, get, post, remove } from "./api.js";
import { bytes, counted } from "./format.js";
import { pause } from "./tasks.js";

/** @typedef {{path: string, file: File}} Picked */
/** @typedef {{file: string, line: number | null, cause: string}} FileProblem */
/** @typedef {{source: string, title: string | null}} Named */

/**
 * @typedef {object} ImportReport
 * @property {number} files
 * @property {number} driven
 * @property {(Named & {id: string, is_new: boolean, entries: number, workspace?: string})[]} sessions
 * @property {Named[]} deleted
 * @property {FileProblem[]} problems
 * @property {FileProblem[]} skipped
 */

const POLL_MS = 250;
// What a piece takes in a request besides its data and its path.
const PIECE_BYTES = 40;

/**
 * The report, and the error that cut the import short, if one did. What was imported until then stays.
 * @param {Picked[]} picked
 * @param {{restore_deleted: boolean, snapshots: boolean, workspace: string | null}} options
 * @param {(step: string, share: number) => void} progress
 * @param {AbortSignal} signal
 * @returns {Promise<{report: ImportReport, error: ApiError | null}>}
 */
export async function importFiles(picked, options, progress, signal) {
  const upload = await post("api/imports/uploads");
  const path = `api/imports/uploads/${upload.id}`;
  const total = sizeOf(picked);
  /** @type {FileProblem[]} */
  const unreadable = [];
  try {
    if (total > upload.max_bytes || picked.length > upload.max_files) {
      const limits = `${counted(upload.max_files, "file")} and ${bytes(upload.max_bytes)}`;
      throw new Error(`One import takes up to ${limits}. Choose less, or use “respool import”.`);
    }
    for await (const pieces of requests(picked, upload.request_bytes, unreadable)) {
      signal.throwIfAborted();
      progress("Uploading", (await post(`${path}/files`, { pieces })).bytes / (total || 1));
    }
    signal.throwIfAborted();
    await post(`${path}/start`, options);
    for (;;) {
      const { report, error, read_bytes } = await get(path);
      if (report) {
        report.skipped.push(...unreadable);
        return { report, error: error && new ApiError(500, error) };
      }
      progress("Importing", read_bytes / (total || 1));
      await pause(POLL_MS);
      signal.throwIfAborted();
    }
  } finally {
    await remove(path).catch(doWithout);
  }
}

/** @param {Picked[]} picked */
export const sizeOf = (picked) => picked.reduce((sum, { file }) => sum + file.size, 0);

/** All the files in what was dropped, with those in its folders. @param {DataTransfer} dropped */
export async function droppedFiles(dropped) {
  // The items are gone once the event is over, so they are taken before anything is awaited.
  const items = [...dropped.items].map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
  const found = items.map((item) => {
    if (item instanceof File) return [{ path: item.name, file: item }];
    return item ? filesIn(item) : [];
  });
  return (await Promise.all(found)).flat();
}

/** @param {FileSystemEntry} entry @returns {Promise<Picked[]>} */
async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) =>
      /** @type {FileSystemFileEntry} */ (entry).file(resolve, reject),
    );
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** @type {Picked[]} */
  const found = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return found;
    for (const each of some) for (const file of await filesIn(each)) found.push(file);
  }
}

/**
 * The pieces for each request: several small files, or a part of a large one.
 * @param {Picked[]} picked
 * @param {number} size
 * @param {FileProblem[]} unreadable Gets the files that the browser could not read to their end.
 */
async function* requests(picked, size, unreadable) {
  /** @type {{path: string, offset: number, data: string}[]} */
  let pieces = [];
  let used = 0;
  for (const { path, file } of picked) {
    for (let offset = 0; offset === 0 || offset < file.size; offset += size) {
      const part = file.slice(offset, offset + size);
      const data = await base64(part);
      if (data === null) {
        const lost = offset ? `all behind its first ${bytes(offset)} is left out` : "choose it again";
        unreadable.push({ file: path, line: null, cause: `it changed or cannot be read, so ${lost}` });
        break;
      }
      const needed = part.size + new Blob([path]).size + PIECE_BYTES;
      if (pieces.length && used + needed > size) {
        yield pieces;
        [pieces, used] = [[], 0];
      }
      pieces.push({ path, offset, data });
      used += needed;
    }
  }
  if (pieces.length) yield pieces;
}

/** Null if it cannot be read. @param {Blob} blob @returns {Promise<string | null>} */
function base64(blob) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${reader.result}`.split(",")[1] ?? "");
    reader.onerror = () => resolve(null);
    reader.readAsDataURL(blob);
  });
}
