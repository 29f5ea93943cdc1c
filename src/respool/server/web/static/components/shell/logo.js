import { h } from "../../lib/dom.js";

export const Logo = () => h("img", { class: "logo", src: "web/static/icon.svg", alt: "" });
