// Keeps a page current, and says so when it cannot.
//
// It asks for the status, which is cheap. If the status has another stamp, the page is out of
// date, and the new status is shown only together with the new page.

import { morph } from "./morph.js";

const PATIENCE_MS = 4000;
const PAGE_PATIENCE_MS = 120_000;
const pauseMs = Number(document.body.dataset.pauseMs);
const header = () => document.querySelector("header");
const status = () => document.getElementById("status");
let confirmedAt = Date.now();
let wake = () => {};

async function load(url, patienceMs) {
  const response = await fetch(url, { signal: AbortSignal.timeout(patienceMs) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A proxy may answer in the explorer's place, with an error or a login.
  if (!page.getElementById("status")) throw new Error(`${url} gave ${response.status}`);
  return page;
}

function warn(word, cause) {
  const since = new Date(confirmedAt).toLocaleTimeString();
  status().className = "bad";
  status().querySelector("b").textContent = word;
  status().querySelector("span").textContent = `${cause} This page is as it was at ${since}.`;
}

async function refresh() {
  const fresh = (await load(header().dataset.status, PATIENCE_MS)).getElementById("status");
  const isSame = fresh.dataset.stamp === status().dataset.stamp;
  if (isSame && !document.querySelector("main[data-ages]")) {
    morph(status(), fresh);
    return;
  }
  const slow = setTimeout(warn, PATIENCE_MS, "behind", "A newer page is on its way.");
  const page = await load(location.href, PAGE_PATIENCE_MS).finally(() => clearTimeout(slow));
  morph(header(), page.querySelector("header"));
  // Some pages cannot be drawn without the store. What they last showed is of more use than that.
  if (status().querySelector("b").textContent === "unreachable" && page.getElementById("error")) return;
  document.title = page.title;
  morph(document.querySelector("main"), page.querySelector("main"));
  fixAddress();
  document.dispatchEvent(new Event("refreshed"));
}

// A name such as `latest` would mean another version at the next refresh.
function fixAddress() {
  const { address } = header().dataset;
  if (address) history.replaceState(null, "", address);
}

function onReturn() {
  if (document.hidden) return;
  if (Date.now() - confirmedAt > pauseMs + PATIENCE_MS) warn("behind", "Checking for news.");
  wake();
}

fixAddress();
document.addEventListener("visibilitychange", onReturn);
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  for (const form of document.forms) form.reset(); // Back shows what this page was asked.
  onReturn();
});

for (;;) {
  await new Promise((resolve) => setTimeout((wake = resolve), pauseMs));
  if (document.hidden) continue;
  try {
    await refresh();
    confirmedAt = Date.now();
  } catch {
    warn("unreachable", "The explorer's server does not answer.");
  }
}
