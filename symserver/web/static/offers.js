// What repositories and upstreams offer, with the buttons that fetch it.
import { ApiError, ask, buildLink, Outlet } from "./api.js";
import { button, el, fill, notice, table } from "./dom.js";
import { size } from "./format.js";

const MOST_LINKS = 3;
const ROLES = { debuginfo: "debug file", executable: "executable" };

// A package's control is kept from its click until it is stored, so that its progress or its error
// is still there when another search has replaced the table.
const begun = new Map();

/** The server does not tell how much has come, so this shows only how long it has taken. */
function progress() {
  const started = Date.now();
  const seconds = el("span.dim.unbroken");
  const bar = el("progress", { "aria-label": "Fetching" });
  const node = el("div.fetching", el("span", { role: "status" }, "Fetching…"), bar, seconds);
  const timer = setInterval(() => {
    fill(seconds, `${Math.round((Date.now() - started) / 1000)} s`);
    if (!node.parentNode) clearInterval(timer);
  }, 1000);
  return node;
}

/** Lists the `offered` of a search. `onFetched` is called whenever a package has been stored. */
export function offerTable(offers, onFetched) {
  const row = (offer) => [
    [el("div", `${offer.package} ${offer.version}`), el("div.dim.path", offer.repository)],
    buildLinks(offer.build_ids ?? []),
    [el("div.unbroken", size(offer.size)), el("div.dim", offer.architecture)],
    [offer.was_fetched && el("span.tag.good", "fetched"), packageControl(offer, onFetched)],
  ];
  return table(["Package", "Build-ids", "Size", "Fetch"], offers.map(row));
}

function buildLinks(ids) {
  if (!ids.length) return el("span.dim", "Not in the index");
  return [
    ids.slice(0, MOST_LINKS).map((id) => el("div", buildLink(id, id.slice(0, 16)))),
    ids.length > MOST_LINKS && el("div.dim", "and more"),
  ];
}

function packageControl(offer, onFetched) {
  const release = `${offer.version}.${offer.architecture}`;
  const key = `${offer.repository} ${offer.package} ${release}`;
  if (begun.has(key)) return Object.assign(begun.get(key), { onFetched }).outlet.node;
  const control = { outlet: new Outlet(), onFetched };
  const work = async (signal) => {
    const wanted = { file: offer.package, release };
    const { fetched, error } = await ask("builds/releases", wanted, signal);
    if (fetched?.package !== offer.package)
      throw new ApiError(503, error ?? "The repository no longer offers this package.");
    begun.delete(key);
    control.onFetched();
  };
  const start = () => {
    begun.set(key, control);
    control.outlet.show(progress(), work);
  };
  const label = offer.was_fetched ? "Fetch again" : "Fetch";
  const name = `${label}: ${offer.package} ${offer.version} ${offer.architecture}`;
  return fill(control.outlet.node, button(label, start, { "aria-label": name }));
}

/** Resolves to the state of the build's debug file and executable, as `POST /fetch` gives it. */
export async function availabilityOf(id, signal, { dryRun = true } = {}) {
  const { builds } = await ask("fetch", { builds: [{ build_id: id }], dry_run: dryRun }, signal);
  return builds[0];
}

/** Whether the debug file or the executable is in that state. */
export const hasState = (availability, state) =>
  Object.keys(ROLES).some((role) => availability?.[role].state === state);

/**
 * Says who offers the files that a build lacks, or why that is unknown, and gives nothing if nobody
 * does. After its button has been pressed, `onTried` gets the new availability.
 */
export function buildOffer(availability, onTried) {
  const lines = Object.entries(ROLES).map(([role, noun]) => whereabouts(noun, availability[role]));
  if (!lines.some(Boolean)) return null;
  const outlet = new Outlet();
  const work = async (signal) =>
    onTried(await availabilityOf(availability.build_id, signal, { dryRun: false }));
  const start = () => outlet.show(progress(), work);
  const hasFailed = hasState(availability, "failed");
  fill(outlet.node, button(hasFailed ? "Try to fetch" : "Fetch", start, { class: "primary" }));
  const node = notice(hasFailed ? "warning" : "info", lines, outlet.node);
  node.classList.add("offer");
  return node;
}

function whereabouts(noun, file) {
  if (file.state === "failed") return el("p", `The ${noun} cannot be had now: ${file.reason}`);
  if (file.upstream)
    return el("p", "The upstream ", el("code", file.upstream), ` has the ${noun}.`);
  if (!file.package) return null;
  const verb = file.state === "offered" ? "is" : "may be";
  return el(
    "p",
    `The ${noun} ${verb} in `,
    el("strong", `${file.package} ${file.version}`),
    ` (${size(file.size)}), from `,
    el("code", file.repository),
    ".",
  );
}
