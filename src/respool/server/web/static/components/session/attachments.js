import { fill, h } from "../../lib/dom.js";
import { bytes, counted } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { readUpload } from "../../lib/uploads.js";
import { IconButton } from "../common/button.js";
import { attempt, messageIn, toast } from "../common/toast.js";

/** @import { Attached, Draft } from "../../state/draft.js" */

// In base64, this still fits the largest request that a server takes by default.
const MAX_TOTAL_BYTES = 40_000_000;

/** The images and files of a message that is being written. @param {Draft} draft @param {() => void} changed */
export function Attachments(draft, changed) {
  /** @type {Attached} */
  let attached = { images: [], files: [] };
  const element = h("div", { class: "attachments" });
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange });
  // Files are read in the order in which they came, and a message waits for them before it is sent.
  let loading = attempt(async () => show(joined(await draft.attachments(), attached)));

  function onchange() {
    add([...(picker.files ?? [])]);
    picker.value = "";
  }

  /** Attaches those that can be, and names the others. @param {File[]} files */
  function add(files) {
    loading = loading.then(async () => {
      /** @type {string[]} */
      const refusals = [];
      for (const file of files) await addOne(file).catch((error) => refusals.push(messageIn(error)));
      if (refusals.length) toast(refusals.join(" "), "alert");
    });
  }

  /** @param {File} file */
  async function addOne(file) {
    const { name, url, isImage } = await readUpload(file);
    if (sizeOf(attached) + file.size > MAX_TOTAL_BYTES)
      throw new Error(
        `${name} does not fit: a message's attachments may have ${bytes(MAX_TOTAL_BYTES)} in all.`,
      );
    append(isImage ? { images: [url], files: [] } : { images: [], files: [{ name, url }] });
  }

  /** @param {Attached} more */
  const append = (more) => set(joined(attached, more));

  /** @param {Attached} gone */
  function remove(gone) {
    const images = attached.images.filter((image) => !gone.images.includes(image));
    set({ images, files: attached.files.filter((file) => !gone.files.includes(file)) });
  }

  /** @param {Attached} now */
  function set(now) {
    show(now);
    attempt(() => draft.keepAttachments(now));
    changed();
  }

  /** @param {Attached} now */
  function show(now) {
    attached = now;
    fill(element, now.images.map(thumbnail), now.files.map(fileChip));
  }

  /** @param {string} src @param {number} index */
  function thumbnail(src, index) {
    const drop = () => set({ ...attached, images: attached.images.toSpliced(index, 1) });
    if (!src.startsWith("data:")) return chip("An image on another host", drop);
    const image = h("img", { src, alt: `Image ${index + 1}` });
    return h(
      "div",
      { class: "attachment" },
      image,
      IconButton("close", `Remove image ${index + 1}`, drop, "small"),
    );
  }

  /** @param {import("../../lib/types.js").AttachedFile} file */
  function fileChip(file) {
    return chip(file.name, () => remove({ images: [], files: [file] }));
  }

  const button = IconButton("plus", "Attach images, text files or PDFs", () => picker.click());
  return {
    element,
    controls: [button, picker],
    add,
    append,
    remove,
    current: () => attached,
    isEmpty: () => !attached.images.length && !attached.files.length,
    loaded: () => loading,
  };
}

/** What is attached to a message, in words. @param {string[]} names @param {number} images */
export function attachedNote(names, images) {
  const all = images ? [...names, counted(images, "image")] : names;
  return all.length ? `With ${all.join(", ")}` : "";
}

/** @param {string} name @param {() => void} drop */
function chip(name, drop) {
  const label = h("span", { class: "file-name", title: name }, name);
  return h(
    "div",
    { class: "attached-file" },
    icon("file"),
    label,
    IconButton("close", `Remove ${name}`, drop, "quiet small"),
  );
}

/** @param {Attached} first @param {Attached} second */
function joined(first, second) {
  return { images: [...first.images, ...second.images], files: [...first.files, ...second.files] };
}

/** @param {Attached} attached */
function sizeOf({ images, files }) {
  const urls = [...images, ...files.map((file) => file.url)];
  return urls.reduce((sum, url) => sum + 0.75 * url.length, 0);
}
