// The first view: takes crash text or a file. It keeps its content while other views are shown.
import { ask, Outlet, send } from "./api.js";
import { showBacktraces } from "./backtrace.js";
import { button, el, fill, form, notice, submit, VERBATIM, working } from "./dom.js";
import { isPerfScript, kindOf } from "./files.js";
import { size } from "./format.js";
import { PlacementBox } from "./placement.js";
import { compareProfiles, showProfile } from "./profile.js";
import { CrashText } from "./trace.js";

const LARGEST_TEXT = 4 << 20; // with more than this, a text box becomes too slow
// No compression and no encoding other than UTF-8 starts with six such bytes, except for bzip2.
const PLAIN_START = /^(?!BZh)[\t\n\r -~]*$/;
const EXAMPLE = `#0 0x55ea55909aad  (/srv/cart+0x10baad) (BuildId: 70139908…)
/srv/app(+0x1295)[0x55fe8379a295]
xfs_buf_read_map+0x5c/0x2a0 [xfs]`;

let trace; // the latest `CrashText`
let log; // the file that was opened, as `{ text, damage }`, until the box is edited

const outlet = new Outlet();
const emptiness = el("div");
const staleness = el("div");
const placementBox = new PlacementBox(resolve);
const text = el("textarea", {
  ...VERBATIM,
  id: "text",
  rows: 7,
  wrap: "off",
  placeholder: EXAMPLE,
  "data-first": true,
  "aria-label": "Crash text",
  oninput: (event) => {
    forgetLog();
    if (event.inputType === "insertFromPaste") resolve();
    else noteEdit();
  },
});
const picker = el("input", {
  type: "file",
  id: "file",
  multiple: true,
  hidden: true,
  onchange: () => {
    acceptFiles(picker.files);
    picker.value = ""; // or the same file could not be chosen again
  },
});
const inputForm = form(
  "form.input",
  resolve,
  text,
  el(
    "div.row",
    submit("Resolve"),
    button("Open a file…", () => picker.click()),
    button("Clear", clear),
    picker,
    el("span.dim.keys", el("kbd", "Ctrl"), " ", el("kbd", "Enter")),
  ),
  placementBox.node,
);
inputForm.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  resolve();
});
placementBox.node.addEventListener("input", noteEdit);
const view = [
  el("h1", "Turn hex into functions and lines"),
  el(
    "p.lead",
    "Paste a stack from a sanitizer, glibc, the kernel, Rust, glog, systemd, perf and many others. ",
    "Drop a whole log for its distinct crashes, a core or minidump for its threads and values, ",
    "a perf.data or pprof file for a flame graph, or two profiles to compare them.",
  ),
  emptiness,
  inputForm,
  staleness,
  outlet.node,
];

export function resolveView() {
  const advice = notice(
    "info",
    el("p", "This server holds no builds yet. ", el("a", { href: "#/status" }, "How to fill it")),
  );
  // An error here is ignored, since the user's first request will show it.
  ask("status").then(
    (status) => fill(emptiness, !status.files && !status.repositories.length && advice),
    () => fill(emptiness),
  );
  return view;
}

function resolve() {
  const content = log?.text ?? text.value;
  if (!content.trim()) return text.focus();
  const [now, before] = [content.trimEnd(), trace?.text.trimEnd()];
  // Picked builds belong to lines of one text. Maps also hold if lines are only added or cut off.
  const isAnotherTrace = trace && !now.includes(before) && !before.includes(now);
  if (now !== before) trace = new CrashText(outlet, content, () => placementBox.open());
  const { placement, notices } = placementBox.use(isAnotherTrace);
  showStale(false);
  trace.resolve(placement, [log?.damage && notice("warning", el("p", log.damage)), notices]);
}

function noteEdit() {
  showStale(outlet.node.hasChildNodes());
}

function showStale(isStale) {
  if (isStale === staleness.classList.contains("stale")) return;
  staleness.classList.toggle("stale", isStale);
  const advice = "The input has changed since the result below. Press Resolve to bring it up to date.";
  fill(staleness, isStale && notice("warning", el("p", advice)));
}

function forgetLog() {
  log = null;
  text.placeholder = EXAMPLE;
}

function emptyText() {
  forgetLog();
  showStale(false);
  text.value = "";
}

function clear() {
  trace = null;
  emptyText();
  placementBox.clear();
  outlet.clear();
  text.focus();
}

export function acceptFiles([...files]) {
  const [file] = files;
  if (!file) return;
  emptyText();
  outlet.show(working(`Reading ${file.name}…`), async (signal) => {
    const results = await Promise.allSettled(files.map(kindOf));
    if (signal.aborted) return;
    // One bad file among dumps is only listed, and the others are still read.
    if (results.some(({ value }) => value === "dump")) {
      text.blur(); // a box that may be typed in would keep the focus from the question
      return showBacktraces(outlet, files, openLog);
    }
    for (const { reason } of results) if (reason) throw reason;
    if (files.length > 2)
      throw new Error("Drop one log, one or two profiles, or any number of cores and minidumps.");
    if (files.length === 2) return compareProfiles(outlet, files);
    return results[0].value === "text" ? openLog(file) : showProfile(outlet, file, file.name);
  });
}

function openLog(file) {
  outlet.show(working(`Reading ${file.name}…`), async (signal) => {
    const isShortAndPlain =
      file.size <= LARGEST_TEXT && PLAIN_START.test(await file.slice(0, 6).text());
    // A flame graph suits much of perf's text better than a list, and has no limit on its size.
    const isProfile = !isShortAndPlain && (await isPerfScript(file));
    if (signal.aborted) return;
    if (isProfile) return showProfile(outlet, file, file.name);
    const read = isShortAndPlain ? { text: await file.text() } : await unpack(file, signal);
    if (!signal.aborted) showLog(read, file.name);
  });
}

/** The server reads every compression and encoding, and as much of a damaged file as can be. */
async function unpack(file, signal) {
  const named = (message) => message.replace(/^the body/, () => file.name);
  try {
    const headers = { "Content-Type": "application/octet-stream" };
    const { blob, hint } = await send("trace?resolve=false", { body: file, headers, signal });
    return { text: await blob.text(), damage: named(hint) };
  } catch (error) {
    if (error.status) error.message = named(error.message);
    if (error.status === 413)
      error.message += ". The command symserver trace reads a log of any size.";
    throw error;
  }
}

function showLog(read, name) {
  if (!read.text.trim()) throw new Error(`${name} holds no text.`);
  log = read;
  if (read.text.length <= LARGEST_TEXT) text.value = read.text;
  else text.placeholder = `${name} is in use. At ${size(read.text.length)}, it is too long to show.`;
  resolve();
}
