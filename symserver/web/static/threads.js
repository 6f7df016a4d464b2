// Lists the threads of a dump. Frames are numbered as in its text, where an inlined call counts.
import { buildLink } from "./api.js";
import { el, fold } from "./dom.js";
import { baseName, count, number, shortName } from "./format.js";
import { chain, reason } from "./frames.js";
import { EXPLAINED_ABOVE, MOST_FRAMES } from "./listing.js";
import { variablesOf } from "./values.js";

const MOST_THREADS = 2000;
const WORTH_FOLDING = 10;
const REPEATS_SHOWN = 3;
const CALLS_IN_SUMMARY = 4;
const LONGEST_IN_SUMMARY = 40;
const GUESSED_CALLER =
  "It was found without unwind information, so frames before it may be missing.";

/** `answer` is that of POST /backtrace, which has the thread that crashed first. */
export function threadListing({ threads, signal, details }) {
  const listed = new Set(details.modules.map(({ module }) => module));
  const threadView = (thread, at) => {
    const summary = [
      el("strong", `Thread ${thread.id}`),
      at === 0 && signal && ` received ${signal}`,
      el("span.dim.calls", innermostCalls(thread)),
    ];
    return fold("details.stack.thread", summary, at === 0, () => stack(thread, listed));
  };
  const rest = threads.length - MOST_THREADS;
  return [
    threads.slice(0, MOST_THREADS).map(threadView),
    rest > 0 && el("p.dim", `The saved text has ${count(rest, "more thread")}.`),
  ];
}

function innermostCalls({ results }) {
  const names = results
    .slice(0, CALLS_IN_SUMMARY)
    .map(({ frames }) => shortName(frames.at(-1)?.function ?? "??", LONGEST_IN_SUMMARY));
  return names.join(" ← ") + (results.length > CALLS_IN_SUMMARY ? " ← …" : "");
}

/** `listed` has the modules whose builds are explained above the threads. */
function stack({ results, stopped, hint }, listed) {
  let calls = 0;
  const numbered = results.map((result) => {
    const first = calls;
    calls += result.signal_frame ? 1 : result.frames.length || 1;
    return { result, first };
  });
  const innermostWithValues = results
    .flatMap(({ frames }) => frames)
    .find((frame) => frame.variables?.length);
  const said = new Set();
  const adviceFor = ({ reasons = [], hint: advice, module }) => {
    const isExplained = listed.has(module) && EXPLAINED_ABOVE.some((r) => reasons.includes(r));
    const key = `${module} ${advice}`;
    return !isExplained && !said.has(key) && said.add(key) && advice;
  };
  const rowsOf = (some) =>
    some.map(({ result, first }) => entries(result, first, adviceFor(result), innermostWithValues));
  const runRows = (run) => {
    if (run.length < WORTH_FOLDING) return rowsOf(run);
    const rest = run.slice(REPEATS_SHOWN);
    const summary = `The same call ${number(rest.length)} more times`;
    return [
      rowsOf(run.slice(0, REPEATS_SHOWN)),
      fold("details.repeats", summary, false, () => bounded(rest, rowsOf)),
    ];
  };
  const last = baseName(results.at(-1)?.module ?? "");
  return [
    bounded(runsOfOneAddress(numbered), (runs) => runs.map(runRows)),
    stopped &&
      el("p.reason.stopped", el("strong", `The stack ends early${last && `, in ${last}`}. `), hint),
  ];
}

const bounded = (items, rowsOf) => [
  rowsOf(items.slice(0, MOST_FRAMES)),
  items.length > MOST_FRAMES && el("p.context", "The saved text has the rest."),
];

/** A recursion returns to one address many times, with other values in each of its frames. */
function runsOfOneAddress(numbered) {
  const runs = [];
  for (const each of numbered) {
    if (runs.at(-1)?.[0].result.address === each.result.address) runs.at(-1).push(each);
    else runs.push([each]);
  }
  return runs;
}

function entries(result, first, advice, opened) {
  const { address, build_id, frames, guessed, module, signal_frame } = result;
  const name = baseName(module ?? "");
  const entry = (at, isResolved, ...content) =>
    el(
      isResolved ? "div.entry" : "div.entry.unresolved",
      el("span.ordinal", { title: address }, `#${first + at}`),
      el("div", content),
      el("span.module", { title: module }, build_id ? buildLink(build_id, name) : name),
    );
  if (signal_frame) return entry(0, true, el("pre.original", "<signal handler called>"));
  const caveats = [
    reason(result, advice),
    guessed && el("p.reason", el("strong", "This frame is a guess. "), GUESSED_CALLER),
  ];
  if (!frames.length) return entry(0, false, el("pre.original", address), caveats);
  return frames.map((frame, at) =>
    entry(
      at,
      frame.function,
      chain(build_id, { ...result, frames: [frame] }),
      at === frames.length - 1 && caveats,
      variablesOf(frame, frame === opened),
    ),
  );
}
