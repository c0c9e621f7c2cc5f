// @ts-check
"use strict";

const search = document.querySelector("input");
const changes = [...document.querySelectorAll("details")].filter((element) => element.matches(".change"));
const nodes = [...document.querySelectorAll(".node")];

/** @param {Element} element @returns {string} */
function textOf(element) {
  return (element.textContent ?? "").toLowerCase();
}

/** Leaves only the changes that hold every word, and marks the lines that hold any.
 * @param {string} query @returns {void} */
function filter(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  document.querySelectorAll(".hit").forEach((line) => line.classList.remove("hit"));
  const shown = changes.filter((change, index) => {
    const text = textOf(change);
    const matches = words.every((word) => text.includes(word));
    change.hidden = !matches;
    nodes[index]?.classList.toggle("dimmed", !matches);
    return matches;
  });
  const output = document.querySelector("output");
  if (output) output.value = words.length > 0 ? `${shown.length} of ${changes.length}` : "";
  // Unfolding thousands at each keystroke would freeze the page.
  for (const change of words.length > 0 ? shown.slice(0, 200) : []) {
    change.open = true;
    for (const line of change.querySelectorAll("pre > span")) {
      if (!words.some((word) => textOf(line).includes(word))) continue;
      line.classList.add("hit");
      line.closest("details")?.setAttribute("open", "");
    }
  }
}

/** An address that ends in `#search=words` opens the page with that search.
 * @returns {void} */
function followFragment() {
  const query = new URLSearchParams(location.hash.slice(1)).get("search");
  const target = changes.find((change) => `#${change.id}` === location.hash);
  if (!search || (query === null && !target)) return;
  if (query !== null || target?.hidden) {
    search.value = query ?? "";
    search.dispatchEvent(new Event("input"));
  }
  target?.setAttribute("open", "");
  target?.scrollIntoView();
}

search?.addEventListener("input", () => filter(search.value));
document.querySelector("button")?.addEventListener("click", () => {
  const unfold = changes.some((change) => !change.open);
  for (const change of changes) change.open = unfold;
});
addEventListener("hashchange", followFragment);
followFragment();
