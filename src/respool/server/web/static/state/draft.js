import { newKey } from "../lib/api.js";

/** @typedef {Omit<import("../lib/types.js").Message, "text">} Attached */

const PREFIX = "respool.draft.";
const STORE = "attachments";
const KEPT_MS = 7 * 24 * 60 * 60 * 1000;

/**
 * A message that is being written, kept over a reload of its tab.
 * Its attachments are in IndexedDB, since they would not fit the tab's own storage.
 */
export class Draft {
  #name;

  /** @param {string} place */
  constructor(place) {
    this.#name = PREFIX + place;
    this.text = sessionStorage.getItem(this.#name) ?? "";
    /** The same until the message changes, so that sending it again after a reload doubles nothing. */
    this.key = sessionStorage.getItem(`${this.#name}.key`) ?? newKey();
  }

  /** Call it after any change to the message. @param {string} text */
  keepText(text) {
    this.key = newKey();
    sessionStorage.removeItem(this.#name);
    try {
      sessionStorage.setItem(`${this.#name}.key`, this.key);
      if (text) sessionStorage.setItem(this.#name, text);
    } catch (cause) {
      throw new Error("This message is too long for the browser to keep over a reload.", { cause });
    }
  }

  /** @returns {Promise<Attached>} */
  async attachments() {
    const id = sessionStorage.getItem(`${this.#name}.attachments`);
    if (!id) return { images: [], files: [] };
    const kept = await inStore((store) => store.get(id));
    if (kept) return kept.attached;
    sessionStorage.removeItem(`${this.#name}.attachments`);
    this.key = newKey();
    throw new Error("The browser no longer has this draft's attachments. Attach them again.");
  }

  /** @param {Attached} attached */
  async keepAttachments(attached) {
    const name = `${this.#name}.attachments`;
    const id = sessionStorage.getItem(name);
    if (attached.images.length || attached.files.length) {
      const record = { id: id ?? newKey(), attached, keptAt: Date.now() };
      sessionStorage.setItem(name, record.id);
      await inStore((store) => store.put(record));
    } else if (id) {
      sessionStorage.removeItem(name);
      await inStore((store) => store.delete(id));
    }
  }
}

/** Removes this tab's drafts, and the attachments of every tab's. */
export async function forgetDrafts() {
  for (const name of Object.keys(sessionStorage))
    if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
  await inStore((store) => store.clear());
}

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/** Resolves once what `use` did is committed. @param {(store: IDBObjectStore) => IDBRequest} use @returns {Promise<any>} */
async function inStore(use) {
  database ??= open();
  const transaction = (await database).transaction(STORE, "readwrite");
  const request = use(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(unavailable());
  });
}

/** @returns {Promise<IDBDatabase>} */
function open() {
  const request = indexedDB.open("respool.drafts");
  request.onupgradeneeded = () =>
    request.result.createObjectStore(STORE, { keyPath: "id" }).createIndex("age", "keptAt");
  return new Promise((resolve, reject) => {
    request.onerror = () => reject(unavailable());
    request.onsuccess = () => {
      removeOld(request.result.transaction(STORE, "readwrite").objectStore(STORE));
      resolve(request.result);
    };
  });
}

/** A tab that is closed leaves its attachments behind. @param {IDBObjectStore} store */
function removeOld(store) {
  const old = store.index("age").getAllKeys(IDBKeyRange.upperBound(Date.now() - KEPT_MS));
  old.onsuccess = () => old.result.forEach((id) => store.delete(id));
}

const unavailable = () => new Error("The browser cannot keep attachments over a reload.");
