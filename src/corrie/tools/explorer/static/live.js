// Keeps the part of a page that is marked `data-live` current, by fetching the page again.

const PAUSE_MS = 2000;

async function refresh() {
  const shown = document.querySelector("[data-live]");
  if (!shown) return;
  if (!document.hidden) {
    try {
      const response = await fetch(location.href);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const fresh = page.querySelector("[data-live]");
      if (fresh && !fresh.isEqualNode(shown)) shown.replaceWith(fresh);
      document.body.classList.toggle("offline", !fresh);
    } catch {
      document.body.classList.add("offline");
    }
  }
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
