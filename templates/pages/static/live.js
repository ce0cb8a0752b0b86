// Keeps a page up to date for as long as its <main> has `data-refresh`, a number of seconds.

const main = () => document.querySelector("main");
const logStart = (page) => page.querySelector(".log")?.dataset.start;
const atBottom = () => innerHeight + scrollY >= document.documentElement.scrollHeight - 80;
const toBottom = () => scrollTo(0, document.documentElement.scrollHeight);
const inUse = () => !getSelection().isCollapsed || document.activeElement.matches("input, select") || edited;

// A form that the reader has begun to fill in is not replaced.
let edited = false;
document.addEventListener("input", () => (edited = true));

// Groups that the reader has opened or closed stay so.
const chosen = new Map();
document.addEventListener("click", ({ target }) => {
  const group = target.closest("summary")?.parentElement;
  if (group) chosen.set(group.id, !group.open);
});

async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (response.status >= 500) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const following = atBottom();
  // A long log's window moves on, which would pull the lines from under someone who scrolled up.
  if (inUse() || (!following && logStart(page) !== logStart(document))) return;
  for (const [id, open] of chosen) page.getElementById(id)?.toggleAttribute("open", open);
  const fresh = page.querySelector("main");
  if (fresh.isEqualNode(main())) return;
  document.title = page.title;
  const scrolled = [...document.querySelectorAll(".scrolls")].map((box) => [box.id, box.scrollLeft]);
  main().replaceWith(fresh);
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo(left, 0);
  if (following && logStart(document) && !location.hash) toBottom();
}

if (logStart(document) && !location.hash && !location.search.includes("start=")) toBottom();
while (main().dataset.refresh) {
  await new Promise((wake) => setTimeout(wake, 1000 * main().dataset.refresh));
  if (!document.hidden) await refresh().catch(console.warn);
}
