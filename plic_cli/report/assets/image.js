// One image's page: its place in the list, the overlay and the slices.
"use strict";

const SLICE_PIXELS = 32, NOTCH_PIXELS = 120, PAUSE_MS = 200, PAN_STEP = 1 / 8;
const page = document.querySelector("header").dataset.page;
const listed = IMAGES.find((image) => image.page === page);
const chosen = chosenImages();
const images = chosen.includes(listed) ? chosen : IMAGES;
const place = images.indexOf(listed);
const stage = byId("stage");
const outlines = Object.fromEntries([["r", "roi"], ["b", "objects"]].filter(([, id]) => byId(id)));
const leave = () => byId("back").click();
const keys = { ...STEP_KEYS, Escape: leave };
const clamp = (value, most) => Math.min(most, Math.max(0, value));

function show() {
  link("back", `../index.html${onward({ at: page })}`);
  for (const [id, image] of [["previous", images[place - 1]], ["next", images[place + 1]]]) {
    link(id, image && `${image.page}.html${onward()}`);
  }
  if (byId("modes")) {
    stage.dataset.mode = state.mode;
    stage.style.setProperty("--opacity", state.opacity);
    byId("opacity").value = state.opacity;
    press("modes", state.mode);
  }
  for (const id of Object.values(outlines)) {
    byId(id).hidden = !state[id];
    byId(`show-${id}`).checked = Boolean(state[id]);
  }
}

function change(changes) {
  remember(changes);
  show();
}

function setUpOverlay() {
  let last = DEFAULTS.mode;
  onPress(byId("modes"), (mode) => change({ mode }));
  byId("opacity").oninput = (event) => stage.style.setProperty("--opacity", event.target.value);
  byId("opacity").onchange = (event) => change({ opacity: event.target.value });
  byId("opacity").onpointerdown = () => change({ mode: "overlay" });
  byId("opacity").onpointerup = (event) => event.target.blur(); // hands the arrow keys back
  keys.o = () => {
    if (state.mode !== "original") last = state.mode;
    change({ mode: state.mode === "original" ? last : "original" });
  };
  const modes = [...byId("modes").children].map((button) => button.value);
  keys.m = () => change({ mode: modes[(modes.indexOf(state.mode) + 1) % modes.length] });
}

// Returns a way to show the labels for another K, which says whether there are any.
function setUpSlices() {
  const slices = JSON.parse(byId("slices").textContent);
  const slider = byId("slice");
  let k = "", at = slices.findIndex((slice) => String(slice.index) === state.slice);
  const having = () => [...slices.keys()].filter((place) => !k || slices[place].others?.[k]);
  const nearest = (places, wanted) => places.sort((a, b) => Math.abs(a - wanted) - Math.abs(b - wanted))[0];
  const draw = (next) => {
    at = next;
    const layers = { ...slices[at], ...(k && { labels: slices[at].others[k] }) };
    for (const layer of stage.children) layer.src = layers[layer.id];
    if (!slider) return;
    slider.value = at;
    byId("slice-name").value = `Slice ${slices[at].index} (0–${stage.dataset.depth - 1})`; // as in notes and names
  };
  const showK = (wanted) => {
    k = slices.some((slice) => slice.others?.[wanted]) ? wanted : "";
    if (k && state.mode === "original") change({ mode: DEFAULTS.mode });
    draw(nearest(having(), at));
    return k === wanted;
  };
  draw(at < 0 ? Number(stage.dataset.start) : at);
  if (!slider) return { showK };

  // Browsers limit how often the address may change, so it waits for a pause, or for a link.
  let pause;
  const go = (next) => {
    draw(next);
    state.slice = String(slices[at].index);
    clearTimeout(pause);
    pause = setTimeout(remember, PAUSE_MS);
  };
  addEventListener("click", () => remember(), true);
  slider.oninput = () => go(nearest(having(), slider.valueAsNumber));
  const step = (by) => go(nearest(having().filter((place) => (place - at) * by > 0), at + by) ?? at);

  let travel = 0;
  stage.onwheel = (event) => {
    event.preventDefault();
    travel += slicesOf(event.deltaY);
    if (Math.trunc(travel)) step(-Math.trunc(travel));
    travel %= 1;
  };
  for (const [key, by] of Object.entries({ ArrowUp: 1, ArrowDown: -1, PageUp: 10, PageDown: -10 })) {
    keys[key] = () => step(by);
  }
  return { showK };
}

// A trackpad sends many small distances. A wheel sends notches, and each should be one slice.
function slicesOf(pixels) {
  if (Math.abs(pixels) <= SLICE_PIXELS) return pixels / SLICE_PIXELS;
  return Math.sign(pixels) * Math.max(1, Math.round(Math.abs(pixels) / NOTCH_PIXELS));
}

function setUpMagnifier() {
  const box = byId("magnify");
  const centre = { x: 0.5, y: 0.5 };
  const look = (x, y) => {
    Object.assign(centre, { x: clamp(x, 1), y: clamp(y, 1) });
    for (const [axis, share] of Object.entries(centre)) stage.style.setProperty(`--${axis}`, share);
  };
  box.onchange = () => stage.classList.toggle("magnified", box.checked);
  stage.onclick = keys.z = () => box.click();
  stage.onpointerdown = stage.onpointermove = (event) => {
    const { left, top, width, height } = stage.getBoundingClientRect();
    look((event.clientX - left) / width, (event.clientY - top) / height);
  };
  for (const [key, [x, y]] of Object.entries({ Left: [-1, 0], Right: [1, 0], Up: [0, -1], Down: [0, 1] })) {
    keys[`Shift+Arrow${key}`] = () => look(centre.x + x * PAN_STEP, centre.y + y * PAN_STEP);
  }
  look(centre.x, centre.y);
}

if (listed) {
  byId("count").textContent = `${(place + 1).toLocaleString("en")} of ${images.length.toLocaleString("en")}`;
  byId("flags")?.append(...flagItems(listed.flags.filter(([kind]) => kind !== "stale")));
}
const viewer = stage && setUpSlices();
if (stage) setUpMagnifier();
if (byId("modes")) setUpOverlay();
for (const [key, id] of Object.entries(outlines)) {
  byId(`show-${id}`).onchange = keys[key] = () => change({ [id]: state[id] ? "" : "on" });
}
onKeys(keys, { Escape: leave });
show();
