// The list of images as the reader has sorted and filtered it. Those choices live in the address,
// after the #, and every link carries them on: pages on a disk share no other storage.
"use strict";

const FLAGS = {
  failed: "Failed", empty: "Nothing found", note: "Note", unusual: "Unusual", close: "Close call", stale: "No original",
};
const DEFAULTS = {
  sort: "urgency", reverse: "", search: "", kind: "", k: "", layout: "table", at: "",
  mode: "overlay", opacity: "0.4", roi: "on", objects: "on", slice: "",
};
const state = { ...DEFAULTS };
const byId = (id) => document.getElementById(id);
const naturally = new Intl.Collator(undefined, { numeric: true }).compare;

function readAddress() {
  Object.assign(state, DEFAULTS, Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
}

function address(changes = {}) {
  const chosen = Object.entries({ ...state, ...changes }).filter(([key, value]) => value !== DEFAULTS[key]);
  return `#${new URLSearchParams(chosen)}`;
}

// For a link to another page: what concerns only this image stays behind.
function onward(changes = {}) {
  return address({ slice: "", ...changes });
}

function remember(changes) {
  Object.assign(state, changes);
  history.replaceState(null, "", address());
}

function hasFlag(image, kind) {
  return kind === "clear" ? image.flags.length === 0 : image.flags.some((flag) => flag[0] === kind);
}

function chosenImages() {
  const fold = (text) => text.normalize().toLowerCase();
  const words = fold(state.search).split(/\s+/).filter(Boolean);
  const mentions = (image) => {
    const text = fold([image.name, ...image.flags.map(([kind, note]) => `${FLAGS[kind]} ${note}`)].join("\n"));
    return words.every((word) => text.includes(word));
  };
  const images = IMAGES.filter((image) =>
    (!state.kind || hasFlag(image, state.kind)) &&
    (!state.k || String(image.k) === state.k) &&
    (words.length === 0 || mentions(image)));
  const sign = state.reverse ? -1 : 1;
  if (state.sort === "urgency") return sign > 0 ? images : images.reverse();
  if (state.sort === "name") return images.sort((a, b) => sign * naturally(a.name, b.name));
  const size = (image) => (image.shape.length ? image.shape.reduce((a, b) => a * b) : null);
  const value = state.sort === "size" ? size : (image) => image[state.sort];
  // Images without a value come last either way.
  return images.sort((a, b) => (value(a) === null) - (value(b) === null) || sign * (value(a) - value(b)));
}

// Strings become text nodes, so a name is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function flagItems(flags) {
  return flags.map(([kind, text]) =>
    element("li", { title: text }, element("b", { className: `tag ${kind}` }, FLAGS[kind]), element("span", {}, text)));
}

function link(id, href) {
  if (href) byId(id).href = href;
  else byId(id).removeAttribute("href");
}

function press(id, value) {
  for (const button of byId(id).children) button.setAttribute("aria-pressed", button.value === value);
}

function onPress(group, act) {
  for (const button of group.querySelectorAll("button")) button.onclick = () => act(button.value);
}

// A key may be listed as "Shift+ArrowUp". In a field, only those listed under `inFields` act.
function onKeys(actions, inFields) {
  addEventListener("keydown", (event) => {
    const { key, shiftKey, target } = event;
    const listed = target.matches("#search, #opacity, select") ? inFields : actions;
    const action = (shiftKey && listed[`Shift+${key}`]) || listed[key] || listed[key.toLowerCase()];
    if (!action || event.altKey || event.ctrlKey || event.metaKey || event.isComposing) return;
    event.preventDefault();
    action();
  });
}

const STEP_KEYS = { ArrowLeft: () => byId("previous").click(), ArrowRight: () => byId("next").click() };

readAddress();
