// Shows how the build of each module was identified, and lets the user name another.
import { buildLink, serverUrl } from "./api.js";
import { button, command, el, form, VERBATIM } from "./dom.js";
import { baseName, count, day, number } from "./format.js";

const MOST_UNFOLDED = 4;
const MOST_OUTCOMES = 300;
const REPORTS_LISTED = 3;
const SHORT_ID = 12;
const LATEST_DATE = 8.64e12; // in seconds; JavaScript has no date beyond this
const LABELS = {
  stated: "stated",
  named: "your choice",
  proven: "proven",
  guessed: "a guess",
  ambiguous: "several fit",
  ruled_out: "none fits",
  unknown: "unknown",
};

const isSettled = ({ status, contradiction, unavailable }) =>
  ["stated", "named", "proven"].includes(status) && !contradiction && !unavailable;
const isMissing = ({ stored }, { build_ids, unavailable }) =>
  !build_ids.length || (unavailable && !stored.some((build) => build.build_id === build_ids[0]));
const addresses = (value) => count(value, "address", "addresses");

/**
 * `modules` are the API's `IdentifiedModule`s. The `controls` are:
 * - `chosen(path, outcome)` gives what the user has named there, if anything.
 * - `choose(path, outcome, value)` is called with an id, a version, or "" to undo the choice.
 * - `latest` is the last such call, as `{ path, report, value, error }`. Its row gets the focus,
 *   and shows the `error` if the server refused the value. `report` is the outcome's first.
 * - `keepsStated` says that a build-id which the input states cannot be replaced.
 * - `showsReports` says that the input has several reports, so each row says which it is about.
 */
export function identification(modules, controls) {
  const all = modules.flatMap((module) => module.outcomes.map((outcome) => ({ module, outcome })));
  if (!all.length) return null;
  const needsLook = (each) =>
    all.length <= MOST_UNFOLDED ||
    !isSettled(each.outcome) ||
    controls.chosen(each.module.module, each.outcome) ||
    isLatest(each, controls);
  const rows = (some) => [
    some.slice(0, MOST_OUTCOMES).map((each) => outcomeRow(each, controls)),
    some.length > MOST_OUTCOMES &&
      el("p.outcome", `${number(some.length - MOST_OUTCOMES)} more are not shown.`),
  ];
  const folded = all.filter((each) => !needsLook(each));
  return el(
    "section.identification",
    { "aria-label": "How the builds were identified" },
    rows(all.filter(needsLook)),
    all.some(({ module, outcome }) => isMissing(module, outcome)) && uploadAdvice(),
    folded.length > 0 &&
      el(
        "details",
        el("summary", `${count(folded.length, "build")} that the input states or proves`),
        rows(folded),
      ),
  );
}

const isLatest = ({ module, outcome }, { latest }) =>
  latest?.path === module.module && (outcome.reports?.includes(latest.report) ?? true);

function uploadAdvice() {
  return el(
    "div.upload-advice",
    el("p", "To add a missing build, upload its debug file, its unstripped file or its package:"),
    command(`symserver upload --server ${serverUrl} PATH`),
  );
}

function outcomeRow(each, controls) {
  const { module, outcome } = each;
  const { status, build_ids: ids, unavailable } = outcome;
  const latest = isLatest(each, controls) && controls.latest;
  const chosen = controls.chosen(module.module, outcome) ?? "";
  const picker = chooser(each, chosen, latest, controls.choose);
  picker.hidden = ids.length === 1 && !chosen && !latest;
  const isFixed = status === "stated" && controls.keepsStated;
  const change = button(
    "Change",
    () => {
      [picker.hidden, change.hidden] = [false, true];
      picker.elements[0].focus();
    },
    {
      class: "link",
      hidden: !picker.hidden || isFixed,
      "aria-label": `Change the build of ${module.module}`,
    },
  );
  const build = module.stored.find(({ build_id }) => build_id === ids[0]);
  return el(
    `div.outcome${isSettled(outcome) ? "" : ".unsettled"}${unavailable ? ".unresolved" : ""}`,
    el(
      "div.row",
      el("code", module.module),
      el(isSettled(outcome) ? "span.tag.good" : "span.tag.warn", LABELS[status]),
      ids.length === 1 && el("span", buildName(build ?? { build_id: ids[0] })),
      change,
    ),
    el("p", controls.showsReports && whichReports(outcome.reports), explanation(outcome)),
    unavailable && el("p.reason", el("strong", "Not available. "), unavailable),
    ruledOut(outcome),
    picker,
    latest.error && el("p.refusal", { role: "alert" }, latest.error),
  );
}

function whichReports(lines) {
  if (lines.length === 1) return `In the report at line ${number(lines[0])}. `;
  const more = lines.length > REPORTS_LISTED ? ", …" : ".";
  const listed = lines.slice(0, REPORTS_LISTED).join(", ");
  return `In ${count(lines.length, "report")}, at lines ${listed}${more} `;
}

function explanation(outcome) {
  const { status, evidence, contradiction, placed_by, guessed_frames } = outcome;
  if (contradiction) return `The input contradicts this choice: ${contradiction}.`;
  if (placed_by) return `Only ${addresses(placed_by)} could show where it was loaded.`;
  if (status === "stated") return "The input states this build-id.";
  if (status === "named") return "Nothing in the input contradicts it.";
  // A minidump may give the start of a build-id, and then `unavailable` says what became of it.
  if (status === "unknown" && outcome.unavailable) return null;
  if (status === "unknown") return "The input gives no build-id, and no stored file has this name.";
  if (status === "ruled_out") return "The release that ran is not stored.";
  if (status === "ambiguous") {
    const several = count(outcome.build_ids.length, "build");
    return `The addresses fit ${several}, so only what they agree on is shown. Pick the one that ran.`;
  }
  const { builds_checked, fitting, misfitting, unchecked } = evidence;
  return [
    builds_checked > 1
      ? `It is the one that fits of ${count(builds_checked, "build")} with this name: `
      : "It is the only candidate with this name: ",
    `${number(fitting)} of ${addresses(evidence.addresses)} could be shown to fit it`,
    misfitting > 0 && `, and ${number(misfitting)} did not fit`,
    status === "guessed" ? ", which does not prove it. " : ". ",
    status === "guessed" && unchecked,
    status === "proven" &&
      guessed_frames > 0 &&
      "Frames that lie above all of those addresses are still marked as guesses.",
  ];
}

function ruledOut({ status, evidence, build_ids }) {
  const listed = evidence?.ruled_out ?? [];
  if (!listed.length) return null;
  const others = evidence.builds_checked - build_ids.length - listed.length;
  return el(
    "details",
    { open: status === "ruled_out" },
    el("summary", "Releases that were ruled out"),
    el(
      "ul",
      listed.map(({ build, reason }) => el("li", buildName(build), `: ${reason}`)),
      others > 0 && el("li", `and ${number(others)} more`),
    ),
  );
}

/** The package and version, or else the file, and then the date. */
function release({ file, archive, package: name, version, mtime }) {
  const origin = name ? `${name} ${version ?? ""}`.trim() : archive ? baseName(archive) : file;
  return [origin, mtime && Math.abs(mtime) < LATEST_DATE && day(mtime)].filter(Boolean);
}

const buildName = (build) => [
  release(build).map((part) => `${part} · `),
  buildLink(build.build_id, build.build_id.slice(0, SHORT_ID)),
];

function chooser({ module, outcome }, chosen, latest, choose) {
  const { module: path, stored, offered = [] } = module;
  const fitting = new Set(outcome.evidence && outcome.status !== "named" ? outcome.build_ids : []);
  const rejected = new Set(outcome.evidence?.ruled_out?.map(({ build }) => build.build_id));
  const storedOption = (build) => {
    const id = build.build_id;
    const verdict = fitting.has(id) ? "fits" : rejected.has(id) && "ruled out";
    const parts = [...release(build), id.slice(0, SHORT_ID), verdict];
    return el("option", { value: id }, parts.filter(Boolean).join(" · "));
  };
  const offers = new Set(offered.map((offer) => `${offer.package}=${offer.version}`));
  const offeredOption = (value) => el("option", { value }, value.replace("=", " "));
  const group = (label, options) => options.length > 0 && el("optgroup", { label }, options);
  const isListed = (value) =>
    !value || offers.has(value) || stored.some((build) => build.build_id === value);
  const hasList = Boolean(stored.length || offers.size || chosen);
  const value = latest.error ? latest.value : chosen;
  const isTyped = !hasList || !isListed(value);

  const select = el(
    "select",
    {
      "aria-label": `Build of ${path}`,
      autofocus: Boolean(latest) && !isTyped,
      onchange: () => choose(path, outcome, select.value),
    },
    el("option", { value: "" }, chosen ? "Undo my choice" : "Pick a build"),
    !isListed(chosen) && el("option", { value: chosen }, chosen),
    group("Stored, newest first", stored.map(storedOption)),
    group("To fetch from a repository", [...offers].map(offeredOption)),
  );
  select.value = chosen;
  const input = el("input", {
    ...VERBATIM,
    "aria-label": `Build-id or version of ${path}`,
    placeholder: "A build-id or a version",
    autofocus: Boolean(latest) && isTyped,
    value: isTyped && value,
  });
  const use = () => choose(path, outcome, input.value.trim());
  return form("form.row.chooser", use, hasList && select, input, el("button", "Use"));
}
