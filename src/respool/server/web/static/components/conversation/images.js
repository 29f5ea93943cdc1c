import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { blobPath, textFilesOf } from "../../lib/messages.js";
import { Fold } from "../common/fold.js";
import { LongText } from "../common/long-text.js";

/** An image on another host is named, and not loaded. @param {import("../../lib/types.js").Entry} entry */
export function Images({ id, images }) {
  const views = images?.map(({ handle, url }) => {
    if (!handle) return h("span", { class: "badge", title: url }, icon("image"), "An image on another host");
    const src = blobPath(id, handle);
    return h("a", { href: src, target: "_blank" }, h("img", { src, alt: "Attached image", loading: "lazy" }));
  });
  return views && h("div", { class: "images" }, views);
}

/** A text file opens in place, and any other can be saved. @param {import("../../lib/types.js").Entry} entry */
export function Files(entry) {
  /** @param {string} name */
  const label = (name) => [icon("file"), h("span", { class: "file-name", title: name }, name)];
  const texts = (entry.text_files ?? []).map(({ name }, index) =>
    Fold("line", label(name), async () => LongText((await textFilesOf(entry))[index].text)),
  );
  const others = (entry.files ?? []).map(({ name, handle }) =>
    h("a", { href: handle && blobPath(entry.id, handle), download: name }, label(name)),
  );
  return texts.length + others.length > 0 && h("div", { class: "sent-files" }, texts, others);
}
