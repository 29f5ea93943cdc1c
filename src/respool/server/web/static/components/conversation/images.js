import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { blobPath } from "../../lib/messages.js";

/** An image on another host is named, and not loaded. @param {import("../../lib/types.js").Entry} entry */
export function Images({ id, images }) {
  const views = images?.map(({ handle, url }) => {
    if (!handle) return h("span", { class: "badge", title: url }, icon("image"), "An image on another host");
    const src = blobPath(id, handle);
    return h("a", { href: src, target: "_blank" }, h("img", { src, alt: "Attached image", loading: "lazy" }));
  });
  return views && h("div", { class: "images" }, views);
}
