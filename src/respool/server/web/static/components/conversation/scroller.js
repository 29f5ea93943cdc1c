import { h } from "../../lib/dom.js";

const NEAR_END = 40;

/**
 * Stays at the end of `content` as that grows, until the reader scrolls up or opens something.
 * @param {HTMLElement} content
 * @param {AbortSignal} signal
 * @param {(isAtEnd: boolean) => unknown} moved
 */
export function Scroller(content, signal, moved) {
  const element = h(
    "div",
    { class: "scroll", role: "region", "aria-label": "Conversation", tabindex: 0, onscroll, onclick },
    content,
  );
  let isFollowing = true;
  let last = { top: 0, view: 0, whole: 0 };

  const isAtEnd = () => element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END;

  function onscroll() {
    // The browser scrolls up too: when the view grows, as the composer empties, or when the content shrinks.
    const isResized = element.clientHeight !== last.view || element.scrollHeight < last.whole;
    if (isAtEnd()) isFollowing = true;
    else if (element.scrollTop < last.top && !isResized) isFollowing = false;
    measure();
    moved(isFollowing);
  }

  function measure() {
    last = { top: element.scrollTop, view: element.clientHeight, whole: element.scrollHeight };
  }

  /** @param {MouseEvent} event */
  function onclick({ target }) {
    if (target instanceof Element && target.closest("details:not([open]) > summary")) isFollowing = false;
  }

  function settle() {
    if (isFollowing) element.scrollTop = element.scrollHeight;
    measure();
    moved(isFollowing || isAtEnd());
  }

  function follow() {
    isFollowing = true;
    settle();
  }

  /** What is in view stays there when `change` adds something above it. @param {() => void} change */
  function keepingPlace(change) {
    const anchor = isFollowing ? null : content.children[2];
    const top = anchor?.getBoundingClientRect().top ?? 0;
    change();
    const shift = anchor?.isConnected ? anchor.getBoundingClientRect().top - top : 0;
    if (shift) element.scrollTop += shift;
  }

  /** @param {Element} target */
  function reveal(target) {
    isFollowing = false;
    target.classList.add("found");
    target.scrollIntoView({ block: "center" });
  }

  const sizes = new ResizeObserver(settle);
  sizes.observe(content);
  sizes.observe(element);
  signal.addEventListener("abort", () => sizes.disconnect());
  return { element, follow, keepingPlace, reveal };
}
