// The overview. Only one page of rows exists at a time, so its size does not slow it down.
"use strict";

const PAGE_ROWS = 100;
const table = byId("images");
const count = (number) => number.toLocaleString("en");

// A long name breaks between its folders or words, before it breaks within one.
function breakable(name) {
  return name.split(/(?<=[/_])/).flatMap((part) => [part, element("wbr")]);
}

function row(image) {
  const href = `plic-pages/${image.page}.html${address({ at: "" })}`;
  const thumbnail = image.thumbnail
    ? element("img", { loading: "lazy", alt: "", src: `plic-pages/${image.page}.jpg` })
    : "no picture";
  const cell = (className, ...content) => element("td", { className }, ...content);
  const made = element("tr", { className: image.page === state.at ? "current" : "" },
    cell("thumbnail", element("a", { href, tabIndex: -1 }, thumbnail)),
    cell("name", element("a", { href }, ...breakable(image.name))),
    cell("number k", image.k ?? ""),
    cell("number phi", image.phi?.toFixed(2) ?? ""),
    cell("number region", image.region === null ? "" : `${(100 * image.region).toFixed(1)}%`),
    cell("number shape", image.shape.join("×")),
    cell("notes", element("ul", { className: "flags" }, ...flagItems(image.flags))));
  made.onclick = (event) => {
    remember({ at: image.page });
    if (!event.target.closest("a") && getSelection().isCollapsed) location.href = href;
  };
  return made;
}

function show() {
  const images = chosenImages();
  const place = Math.max(0, images.findIndex((image) => image.page === state.at));
  const first = place - (place % PAGE_ROWS);
  const shown = images.slice(first, first + PAGE_ROWS);
  table.className = state.layout;
  table.tBodies[0].replaceChildren(...shown.map(row));
  const range = images.length > PAGE_ROWS ? `${count(first + 1)}–${count(first + shown.length)} of ` : "";
  byId("count").textContent = `${range}${count(images.length)} image${images.length === 1 ? "" : "s"}`;
  for (const [id, image] of [["previous", images[first - PAGE_ROWS]], ["next", images[first + PAGE_ROWS]]]) {
    link(id, image && address({ at: image.page }));
    byId(id).hidden = !range;
  }
  byId("nothing").hidden = images.length > 0;
  byId("classes").value = state.k;
  if (byId("search").value !== state.search) byId("search").value = state.search;
  press("kinds", state.kind);
  press("layouts", state.layout);
  for (const button of table.tHead.querySelectorAll("button")) {
    const direction = state.reverse ? "descending" : "ascending";
    button.parentElement.setAttribute("aria-sort", button.value === state.sort ? direction : "none");
  }
  table.querySelector(".current")?.scrollIntoView({ block: "center" });
}

// Focus goes back to the row that the reader left, so that Tab and the arrows go on from there.
function arrive() {
  readAddress();
  show();
  table.querySelector(".current .name a")?.focus({ preventScroll: true });
}

function stepRow(by) {
  const links = [...table.querySelectorAll(".name a")];
  const next = links[Math.max(0, links.indexOf(document.activeElement) + by)];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "center" });
}

function change(changes) {
  remember({ at: "", ...changes });
  show();
}

for (const [kind, name] of Object.entries({ "": "All", ...FLAGS, clear: "Nothing to note" })) {
  const number = IMAGES.filter((image) => !kind || hasFlag(image, kind)).length;
  if (number) byId("kinds").append(element("button", { value: kind }, name, element("small", {}, count(number))));
}
for (const k of [...new Set(IMAGES.map((image) => image.k))].filter(Boolean).sort((a, b) => a - b)) {
  byId("classes").append(new Option(`K = ${k}`, k));
}
document.body.classList.toggle("no-regions", IMAGES.every((image) => image.region === null));

onPress(byId("kinds"), (kind) => change({ kind }));
onPress(byId("layouts"), (layout) => change({ layout, at: state.at }));
onPress(table.tHead, (sort) => change({ sort, reverse: sort === state.sort && !state.reverse ? "on" : "" }));
byId("search").oninput = (event) => change({ search: event.target.value });
byId("classes").onchange = (event) => change({ k: event.target.value });
onKeys(
  { ...STEP_KEYS, ArrowUp: () => stepRow(-1), ArrowDown: () => stepRow(1), "/": () => byId("search").focus() },
  { Escape: () => stepRow(0) });
byId("search").onkeydown = (event) => {
  if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  stepRow(0);
};
addEventListener("hashchange", arrive);
arrive();
