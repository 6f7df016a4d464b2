// Lists the frames of crash text: each in its place in the text, or each distinct crash once.
import { buildLink } from "./api.js";
import { button, el } from "./dom.js";
import { baseName, clipped, count, crashCount, number } from "./format.js";
import { chain, reason, splitLines } from "./frames.js";

export const MOST_FRAMES = 2000;
const LINES_AROUND = 4;
const MOST_FOLDED_LINES = 1000;
const LONGEST_LINE = 2000;
const FIRST_KERNEL_ADDRESS = 1n << 63n;
const COLOUR = /\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B)/g;
// A frame on a line with one of these words is not the caller of the frame before it.
const HEADING = /\b(SUMMARY|WARNING|BUG|RIP|pc|lr) ?:/;
// The list of builds above the frames explains these reasons, and has the controls for them.
export const EXPLAINED_ABOVE = [
  ...["ambiguous_build", "build_guessed", "build_mismatch"],
  ...["module_unavailable", "no_build_id"],
];

export const withoutColours = (text) => text.replace(COLOUR, "");

const shown = (line) => clipped(withoutColours(line), LONGEST_LINE);

/** `answer` is that of POST /trace for `text`. `openPlacement` leads to the box for the maps. */
export function frameListing(text, answer, openPlacement) {
  const { lines, counts } = answer;
  const input = splitLines(text);
  const advice = adviser(answer, openPlacement);
  const rows = [];
  let next = 0;
  lines.forEach((line, at) => {
    const whole = shown(input[line.input_line - 1]);
    const isFirst = line.input_line > next;
    // One line of a JSON log may hold a whole report, and then it does not stand for any one frame.
    const isShared = !isFirst || lines[at + 1]?.input_line === line.input_line;
    rows.push(between(input.slice(next, line.input_line - 1)));
    if (isFirst && (isShared || HEADING.test(whole))) rows.push(between([whole]));
    const original = isShared ? [line.module, line.address].filter(Boolean).join(" ") : whole;
    rows.push(frameEntry(line, original.trim(), advice(line)));
    next = line.input_line;
  });
  const rest = counts.frames - lines.length;
  rows.push(
    rest > 0
      ? el("p.context", `The saved text has ${count(rest, "more frame")}.`)
      : between(input.slice(next, input.findLastIndex((line) => line.trim()) + 1)),
  );
  return el("div.stack", rows);
}

/** Gives a function that says what to do about a frame, unless it has said that of its module. */
function adviser({ unplaced = [] }, openPlacement) {
  const said = new Set();
  const isNew = (...parts) => !said.has(parts.join()) && said.add(parts.join());
  const link = (label) => button(label, openPlacement, { class: "link" });
  return ({ reasons = [], hint, module, format, address }) => {
    if (!reasons.length || EXPLAINED_ABOVE.includes(reasons[0])) return null;
    if (reasons[0] !== "needs_mapping") return isNew(module, hint) && hint;
    if (format === "kernel" || BigInt(address ?? 0) >= FIRST_KERNEL_ADDRESS)
      return isNew("kernel") && "A kernel’s frame needs its symbol, as in vfs_read+0x5c/0x2a0.";
    if (module) return isNew("maps") && [link("Add the memory maps"), " of that process."];
    return (
      isNew("bare") && [
        unplaced.map((why) => `Some addresses could not be placed: ${why}. `),
        link("Name the program, or add the memory maps"),
        " of that process.",
      ]
    );
  };
}

function between(lines) {
  const block = (some) => el("pre.context", some.map(shown).join("\n"));
  if (!lines.length) return null;
  if (lines.length <= 3 * LINES_AROUND) return block(lines);
  const middle = lines.slice(LINES_AROUND, -LINES_AROUND);
  const more = count(middle.length, "more line");
  return [
    block(lines.slice(0, LINES_AROUND)),
    middle.length > MOST_FOLDED_LINES
      ? el("p.context", `… ${more}`)
      : el("details.context", el("summary", more), block(middle)),
    block(lines.slice(-LINES_AROUND)),
  ];
}

function frameEntry(line, original, advice) {
  // The kernel puts "?" before an address that it found on the stack but that may be no caller.
  const isDoubtful = line.format === "kernel" && /(^|\s)\? /.test(original);
  const ordinal = isDoubtful ? "?" : original.match(/(?:^|\s)(#\d+|\d+(?=:\s+0x))/)?.[1];
  return entry(line, ordinal, original, advice);
}

function entry(line, ordinal, original, advice) {
  const name = baseName(line.module ?? "");
  // Where several builds fit, a frame has a line only if it is the same in them all.
  const sourceBuild = line.build_id ?? line.candidates?.[0].build_id;
  const reasons = line.reasons?.map((each) =>
    each === "build_guessed" && line.candidates ? "ambiguous_build" : each,
  );
  return el(
    line.frames.at(-1)?.function ? "div.entry" : "div.entry.unresolved",
    el("span.ordinal", ordinal),
    el(
      "div",
      line.frames.length ? chain(sourceBuild, line) : el("pre.original", original),
      reason({ reasons }, advice),
    ),
    el("span.module", { title: original }, line.build_id ? buildLink(line.build_id, name) : name),
  );
}

export function groupListing(groups) {
  let room = MOST_FRAMES;
  const listed = groups.filter(({ frames }) => (room -= frames.length) + frames.length > 0);
  const rest = groups.length - listed.length;
  return [
    listed.map(crash),
    rest > 0 && el("p.dim", `The saved text has ${count(rest, "more group")}.`),
  ];
}

function crash({ count: times, first_line, last_line, frames }) {
  const place =
    times === 1
      ? `at line ${number(first_line)}`
      : `first at line ${number(first_line)}, last at line ${number(last_line)}`;
  const entries = runsOf(frames).map(({ frame, length }) => {
    const { function: name, file, module, address } = frame;
    const line = { ...frame, frames: name || file ? [frame] : [] };
    const original = [module, address].filter(Boolean).join(" ") || "??";
    return entry(line, length > 1 && `${number(length)}×`, original, null);
  });
  return el(
    "div.stack.crash",
    el("h3", crashCount(times), el("span.dim", `, ${place}`)),
    entries,
  );
}

/** Joins equal neighbours, as a recursion makes them. */
function runsOf(frames) {
  const runs = [];
  for (const frame of frames) {
    if (JSON.stringify(runs.at(-1)?.frame) === JSON.stringify(frame)) runs.at(-1).length += 1;
    else runs.push({ frame, length: 1 });
  }
  return runs;
}
