// Trying another K on an image's page, and the command that would keep it.
"use strict";

const command = byId("command");

function quoted(word) {
  return /^[\w./:=+,@%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

// No file of the report holds a path, so the output folder is read from this page's address.
function outFolder() {
  const found = location.protocol === "file:" && location.pathname.match(/^(.+)\/report\/plic-pages\//);
  try {
    return found ? decodeURIComponent(found[1]) : "OUT";
  } catch {
    return "OUT"; // a folder whose name is not UTF-8
  }
}

function showCommand(options) {
  const name = command.dataset.name.replace(/^-/, "./-");
  command.hidden = !options;
  const line = `plic correct ${quoted(outFolder())} ${quoted(name)} `;
  command.firstElementChild.replaceChildren(line, element("b", {}, options));
  command.lastElementChild.textContent = "Copy";
}

// An empty K stands for the stored labels.
function tryK(k) {
  const shown = viewer?.showK(k);
  press("ks", k);
  document.body.classList.toggle("trying", Boolean(k && shown));
  byId("trial").textContent = !k ? `Click a K to try it.${command.dataset.undo && " To undo the last correction, run:"}`
    : shown ? `K = ${k} is only on trial. To keep it, run:`
    : `There is no picture for K = ${k}. To get it, run:`;
  showCommand(k ? `--k ${k}` : command.dataset.undo && "--undo");
}

if (command) {
  command.lastElementChild.onclick = async ({ target }) => {
    getSelection().selectAllChildren(command.firstElementChild);
    await navigator.clipboard?.writeText(command.firstElementChild.textContent).then(
      () => { target.textContent = "Copied"; },
      () => {}); // the line stays selected, for the keyboard's own copy
  };
  showCommand(command.dataset.undo && "--undo");
}
if (byId("ks")) {
  onPress(byId("ks"), tryK);
  for (const button of byId("ks").children) {
    keys[button.dataset.k] = () => button.click();
    const row = document.querySelector(`#k-table [data-k="${button.dataset.k}"]`);
    if (row) row.onclick = () => { button.click(); button.focus(); };
  }
  tryK("");
}
