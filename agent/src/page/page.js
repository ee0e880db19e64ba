// @ts-check
// Keeps the page current, filters it as one types, and copies commands. The server renders everything.

const PAUSE_MS = 2000;
const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
let shown = "";

/** @returns {Promise<void>} */
async function refresh() {
  const address = location.href;
  try {
    const answer = await fetch(address, { signal: AbortSignal.timeout(10_000) });
    const version = `${address} ${answer.headers.get("ETag")}`;
    const page = await answer.text();
    stale.hidden = answer.headers.has("ETag");
    const isSelecting = shown.startsWith(`${address} `) && getSelection()?.isCollapsed === false;
    if (!stale.hidden || version === shown || address !== location.href || isSelecting) return;
    shown = version;
    show(new DOMParser().parseFromString(page, "text/html"));
  } catch {
    stale.hidden = false;
  }
}

/** @param {Document} page */
function show(page) {
  const [old, fresh] = [document.querySelector("main"), page.querySelector("main")];
  if (!old || !fresh || old.isEqualNode(fresh)) return;
  const focused = document.activeElement?.closest("main a")?.getAttribute("href");
  old.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

/** @returns {Promise<void>} */
async function follow() {
  if (!document.hidden) await refresh();
  setTimeout(follow, PAUSE_MS);
}

form.addEventListener("input", () => {
  const given = [...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(given)}`);
  refresh();
});

document.addEventListener("click", async ({ target }) => {
  const code = target instanceof HTMLButtonElement && target.previousElementSibling;
  if (!code) return;
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    target.textContent = "Copied";
  } catch {
    // Only a secure origin has a clipboard.
    getSelection()?.selectAllChildren(code);
  }
});

follow();
