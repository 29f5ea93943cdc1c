const KEY = "respool.theme";

export const THEMES = ["system", "light", "dark"];

export const currentTheme = () => localStorage.getItem(KEY) ?? "system";

/** @param {string} [theme] */
export function applyTheme(theme) {
  if (theme) localStorage.setItem(KEY, theme);
  document.documentElement.dataset.theme = currentTheme();
}
