import { fill, h } from "../../lib/dom.js";
import { dataUrl } from "../../lib/messages.js";
import { IconButton } from "../common/button.js";
import { attempt } from "../common/toast.js";

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_BYTES = 20_000_000;

/** The images of a message that is being written. @param {() => void} changed */
export function Attachments(changed) {
  /** @type {string[]} */
  let images = [];
  const element = h("div", { class: "attachments" });
  const picker = h("input", { type: "file", accept: TYPES.join(), multiple: true, hidden: true, onchange });

  async function onchange() {
    await add([...(picker.files ?? [])]);
    picker.value = "";
  }

  /** @param {File[]} files */
  function add(files) {
    return attempt(async () => {
      const unfit = files.find((file) => !TYPES.includes(file.type) || file.size > MAX_BYTES);
      if (unfit) throw new Error(`${unfit.name} is not a PNG, JPEG, GIF or WebP image of at most 20 MB.`);
      const added = await Promise.all(files.map(dataUrl));
      set([...images, ...added]);
    });
  }

  /** @param {string[]} urls */
  function set(urls) {
    images = urls;
    fill(element, images.map(thumbnail));
    changed();
  }

  /** @param {string} src @param {number} index */
  function thumbnail(src, index) {
    const drop = IconButton(
      "close",
      `Remove image ${index + 1}`,
      () => set(images.toSpliced(index, 1)),
      "small",
    );
    return h("div", { class: "attachment" }, h("img", { src, alt: `Image ${index + 1}` }), drop);
  }

  const button = IconButton("image", "Attach an image", () => picker.click());
  return { element, controls: [button, picker], add, set, images: () => images };
}
