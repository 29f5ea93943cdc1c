/** Makes a text box show the end of a path that does not fit. @param {HTMLInputElement} input */
export function showingItsEnd(input) {
  function showEnd() {
    if (document.activeElement !== input) input.scrollLeft = input.scrollWidth;
  }
  // The browser scrolls a box back to its start when it loses the focus, and when it gets suggestions.
  const showAgain = () => requestAnimationFrame(showEnd);
  const suggestions = new MutationObserver(showAgain);
  input.addEventListener("blur", showAgain);
  new ResizeObserver(() => {
    if (input.list) suggestions.observe(input.list, { childList: true });
    showEnd();
  }).observe(input);
  return input;
}
