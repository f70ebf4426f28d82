// The page gathers files and settings, hands them to a worker, and shows the
// report that comes back. It decides nothing itself.
"use strict";

/**
 * A file, or a folder with children. One with neither could not be read.
 * @typedef {{name: string, file?: File, children?: Item[]}} Item
 */
/**
 * One use of a flag of the command. A file's value is its name.
 * @typedef {{flag: string, label: string, value: string, file?: File}} Setting
 */
/** @typedef {{items: Item[], settings: Setting[]}} Job */
/** @typedef {{html: Uint8Array<ArrayBuffer>, markdown: Uint8Array<ArrayBuffer>}} Rendered */
/** @typedef {{share?: number, problem?: string, report?: Rendered}} Reply */

/** @type {<T extends HTMLElement>(id: string, type: new () => T) => T} */
const element = (id, type) => {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
};

const form = element("settings", HTMLFormElement);
const fields = [...form.querySelectorAll("input")];
const bar = element("bar", HTMLProgressElement);
const statusLine = element("status", HTMLElement);
const output = element("output", HTMLElement);
const title = document.title;

/** @type {Promise<Item[]> | undefined} */
let items;
/** @type {Worker | undefined} */
let worker;
/** @type {Rendered | undefined} */
let shown;
/** Counts changes of state, so that a check which was overtaken shows nothing. */
let turn = 0;

const workerURL = URL.createObjectURL(new Blob([element("worker", HTMLScriptElement).text], { type: "text/javascript" }));
const engine = compile();
engine.catch((error) => enter("problem", `This browser cannot run the checker (${error}). Use a current browser, with WebAssembly on.`));

/** @returns {Promise<WebAssembly.Module>} */
async function compile() {
  const text = atob(element("engine", HTMLScriptElement).text);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return WebAssembly.compile(await new Response(unpacked).arrayBuffer());
}

/**
 * Ends any check and takes down any report, which no longer answers what is asked.
 * @param {"idle" | "busy" | "done" | "problem"} state
 * @param {string} message
 */
function enter(state, message) {
  turn++;
  worker?.terminate();
  worker = shown = undefined;
  output.replaceChildren();
  bar.removeAttribute("value");
  document.title = title;
  document.body.dataset.state = state;
  statusLine.textContent = message;
  if (state === "busy" || state === "problem") statusLine.parentElement?.scrollIntoView({ block: "nearest" });
}

/** @returns {Setting[]} */
function settings() {
  return fields.flatMap((field) => {
    const base = { flag: field.name, label: field.labels?.[0].textContent ?? field.name };
    if (field.files) return [...field.files].map((file) => ({ ...base, value: file.name, file }));
    // A secret is taken as typed.
    const text = field.type === "password" ? field.value : field.value.trim();
    if (text === "") return [];
    return (field.name === "head" ? text.split(/[\s,]+(?=\S)/) : [text]).map((value) => ({ ...base, value }));
  });
}

async function check() {
  if (!items) return enter("idle", "Now choose a record to check.");
  enter("busy", "Checking…");
  const mine = turn;
  try {
    const [module, chosen] = await Promise.all([engine, items]);
    if (mine !== turn) return;
    statusLine.textContent = `Checking ${chosen.length === 1 ? chosen[0].name : `${chosen.length} items`}…`;
    worker = new Worker(workerURL);
    worker.onerror = (event) => enter("problem", `Nothing was checked. The checker could not start: ${event.message}`);
    worker.onmessage = (/** @type {MessageEvent<Reply>} */ { data }) => {
      if (mine !== turn) return;
      if (data.report) show(data.report);
      else if (data.problem) enter("problem", `Nothing was checked. ${data.problem}`);
      else bar.value = data.share ?? 0;
    };
    worker.postMessage({ engine: module, job: { items: chosen, settings: settings() } });
  } catch (error) {
    if (mine === turn) enter("problem", `Nothing was checked. ${error}`);
  }
}

/** @param {Rendered} report */
function show(report) {
  const parsed = new DOMParser().parseFromString(new TextDecoder().decode(report.html), "text/html");
  enter("done", parsed.title);
  shown = report;
  document.title = parsed.title;
  output.replaceChildren(...parsed.body.children);
  output.focus({ preventScroll: true });
  output.querySelector("header")?.scrollIntoView({ block: "nearest" });
}

/** @type {(format: keyof Rendered, name: string, type: string) => void} */
function save(format, name, type) {
  if (!shown) return;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([shown[format]], { type }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/**
 * Rebuilds the folders that chosen files came from.
 * @param {File[]} files
 * @returns {Item[]}
 */
function fromFiles(files) {
  /** @type {Item[]} */
  const top = [];
  /** @type {Map<string, Item[]>} */
  const folders = new Map();
  for (const file of files) {
    let [path, siblings] = ["", top];
    for (const name of file.webkitRelativePath.split("/").slice(0, -1)) {
      path += `${name}/`;
      let children = folders.get(path);
      if (!children) {
        folders.set(path, (children = []));
        siblings.push({ name, children });
      }
      siblings = children;
    }
    siblings.push({ name: file.name, file });
  }
  return top;
}

/**
 * Lists something that was dropped.
 * @param {FileSystemEntry} entry
 * @returns {Promise<Item>}
 */
async function fromEntry(entry) {
  const { name } = entry;
  try {
    if (entry.isFile) {
      return { name, file: await new Promise((...settle) => /** @type {FileSystemFileEntry} */ (entry).file(...settle)) };
    }
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    const children = [];
    for (;;) {
      /** @type {FileSystemEntry[]} */
      const some = await new Promise((...settle) => reader.readEntries(...settle));
      if (some.length === 0) return { name, children };
      children.push(...(await Promise.all(some.map(fromEntry))));
    }
  } catch {
    return { name };
  }
}

/** @param {DataTransferItem} dropped @returns {Promise<Item> | Item} */
function fromDrop(dropped) {
  const [entry, file] = [dropped.webkitGetAsEntry(), dropped.getAsFile()];
  if (entry?.isDirectory) return fromEntry(entry);
  return file ? { name: file.name, file } : { name: entry?.name ?? "unnamed" };
}

/** @param {Event} event Whether it is aimed at a field that takes files itself. */
const onFileField = (event) => event.target instanceof HTMLInputElement && event.target.type === "file";

// In a page opened from disk, Chromium lets no script list a dropped folder
// whole: readEntries fails, and a directory handle leaves out names such as
// "12:00.zip". So during a drag the folder picker covers the page, unseen, and
// a lone folder is left for it to take.
const folderPicker = element("folder", HTMLInputElement);

for (const type of /** @type {const} */ (["dragenter", "dragover"])) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    document.body.classList.add("dragging");
    if (!onFileField(event)) event.preventDefault();
  });
}
document.addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) document.body.classList.remove("dragging");
});
document.addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  const dropped = [...(event.dataTransfer?.items ?? [])].filter((item) => item.kind === "file");
  if (dropped.length === 0 || (onFileField(event) && event.target !== folderPicker)) return;
  if (event.target === folderPicker && dropped.length === 1 && dropped[0].webkitGetAsEntry()?.isDirectory) {
    items = undefined;
    return enter("idle", "Waiting for the browser to list the folder. An empty one gives no report.");
  }
  event.preventDefault();
  items = Promise.all(dropped.map(fromDrop));
  check();
});

for (const id of ["files", "folder"]) {
  const picker = element(id, HTMLInputElement);
  element(`choose-${id}`, HTMLButtonElement).onclick = () => picker.click();
  picker.onchange = () => {
    const files = [...(picker.files ?? [])];
    picker.value = ""; // so that the same file can be chosen again
    if (files.length === 0) return enter("problem", "There are no files in what was chosen.");
    items = Promise.resolve(fromFiles(files));
    check();
  };
}

function settingsChanged() {
  const count = new Set(settings().map((setting) => setting.flag)).size;
  element("count", HTMLElement).textContent = count ? `${count} in use` : "";
  if (items) enter("idle", "The settings have changed. Choose “Check again” to apply them.");
}
form.addEventListener("input", settingsChanged);
form.addEventListener("change", (event) => onFileField(event) && items && check());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  check();
});
element("clear", HTMLButtonElement).onclick = () => {
  form.reset();
  settingsChanged();
  if (items) check();
};

function cancel() {
  if (document.body.dataset.state !== "busy") return;
  enter("idle", "Cancelled. Nothing was decided.");
  element("choose-files", HTMLButtonElement).focus();
}
element("cancel", HTMLButtonElement).onclick = cancel;
document.addEventListener("keydown", (event) => event.key === "Escape" && cancel());
element("print", HTMLButtonElement).onclick = () => print();
element("save-html", HTMLButtonElement).onclick = () => save("html", "apir-report.html", "text/html");
element("save-markdown", HTMLButtonElement).onclick = () => save("markdown", "apir-report.md", "text/markdown");
