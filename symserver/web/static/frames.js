// One address's answer: its chain of frames, their sources, and why it is incomplete.
import { buildPath, Outlet, send, serverUrl } from "./api.js";
import { button, command, el, fill, working } from "./dom.js";
import { clipped, shortName } from "./format.js";

const LONGEST_NAME = 150;
const LINES_AROUND = 4;
const LONGEST_SOURCE_LINE = 500;
const REASONS = {
  ambiguous_build: "Several builds match",
  module_unavailable: "Build not available",
  build_guessed: "The build is a guess",
  build_mismatch: "No stored build fits",
  needs_mapping: "Run-time address",
  no_build_id: "No build-id",
  no_line_info: "No line",
  missing_dwz: "Missing dwz file",
  missing_split_dwarf: "Missing split DWARF",
};

/** Splits at LF, CRLF and CR, as compilers and the server do when they number lines. */
export const splitLines = (text) => text.replace(/(\r\n|\r|\n)$/, "").split(/\r\n|\r|\n/);

/** Whether the resolved text marks this answer, as it does with `[build_guessed]`. */
const isGuess = ({ reasons = [] }) => reasons.some((name) => name.endsWith("_guessed"));

export function chain(buildId, answer) {
  return answer.frames.map((frame) => frameRow(buildId, frame, answer));
}

export function reason({ reasons, hint }, fix = hint) {
  if (!reasons?.length) return null;
  const spell = (name) =>
    REASONS[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  return el("p.reason", el("strong", reasons.map(spell).join(". "), ". "), fix);
}

function frameRow(buildId, frame, answer) {
  const { symbol } = answer;
  const source = new Outlet();
  const offset = !frame.line && !frame.inlined && symbol && `+0x${symbol.offset.toString(16)}`;
  const call = el(
    "span.call",
    functionName(frame.function ?? "??"),
    el("span.dim", offset),
    frame.inlined && [" ", el("span.tag", "inlined")],
    isGuess(answer) && [" ", el("span.tag.warn", "guess")],
  );
  const place = frame.file && location(buildId, frame, source);
  return el("div.frame", el("div.frame-line", call, place), source.node);
}

function functionName(name) {
  const short = shortName(name, LONGEST_NAME);
  const text = el("span.function", short);
  if (short === name) return text;
  const toggle = el("button.link", { type: "button", "aria-expanded": "false" }, "whole name");
  toggle.addEventListener("click", () => {
    const opens = toggle.ariaExpanded === "false";
    toggle.ariaExpanded = String(opens);
    fill(text, opens ? name : short);
    fill(toggle, opens ? "short name" : "whole name");
  });
  return [text, " ", toggle];
}

function location(buildId, { file, line, column }, source) {
  const cut = file.lastIndexOf("/") + 1;
  const text = [
    el("span.dim", file.slice(0, cut)),
    el("span.file", [file.slice(cut), line, column].filter(Boolean).join(":")),
  ];
  if (!line || !buildId) return el("span.place", text);
  const toggle = button(
    text,
    () => {
      const opens = toggle.ariaExpanded === "false";
      toggle.ariaExpanded = String(opens);
      if (opens)
        source.show(working("Fetching the source…"), (signal) =>
          excerpt(buildId, file, line, signal),
        );
      else source.clear();
    },
    { class: "link place", title: "Show the source", "aria-expanded": "false" },
  );
  return toggle;
}

async function excerpt(buildId, file, line, signal) {
  // The slashes are escaped, or the browser would resolve the "." and ".." in the path.
  const path = `${buildPath(buildId)}/source/${encodeURIComponent(file.replace(/^\//, ""))}`;
  let lines;
  try {
    // Some sources divide themselves into pages with form feeds, which an editor does not show.
    lines = splitLines((await (await send(path, { signal })).blob.text()).replaceAll("\f", ""));
  } catch (error) {
    if (error.status !== 404) throw error;
    return [
      el(
        "p.reason",
        el("strong", "This source is not stored. "),
        "Index the source package, or upload the build from the machine that has its sources:",
      ),
      command(`symserver upload --server ${serverUrl} --sources PATH`),
    ];
  }
  if (line > lines.length) return el("p.reason", `The stored file has only ${lines.length} lines.`);
  const first = Math.max(line - LINES_AROUND, 1);
  const rows = lines
    .slice(first - 1, line + LINES_AROUND)
    .map((text, at) =>
      el(
        first + at === line ? "mark" : "span",
        el("span.line-number", first + at),
        clipped(text, LONGEST_SOURCE_LINE),
        "\n",
      ),
    );
  return el("pre.source", { tabindex: 0, "aria-label": `Source of ${file}` }, rows);
}
