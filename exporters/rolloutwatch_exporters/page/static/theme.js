// Light or dark: the system's choice, until the reader makes their own.

const KEY = "rolloutwatch-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
let chosen = null;

export const isDark = () => document.documentElement.dataset.theme === "dark";

function apply() {
  document.documentElement.dataset.theme = chosen ?? (system.matches ? "dark" : "light");
  dispatchEvent(new Event("themechange"));
}

export function startTheme() {
  try {
    chosen = localStorage.getItem(KEY);
  } catch {
    // Storage is refused in some frames and files.
  }
  system.addEventListener("change", apply);
  apply();
}

export function toggleTheme() {
  chosen = isDark() ? "light" : "dark";
  apply();
  try {
    localStorage.setItem(KEY, chosen);
  } catch {
    // The choice then lasts for this visit.
  }
}
