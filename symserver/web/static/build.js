// The page of one build: what is stored and what is missing, an address box, downloads and origins.
import { addressBox } from "./address_box.js";
import { ask, buildLink, buildPath, Outlet, serverUrl } from "./api.js";
import { command, copyButton, el, notice, section, table, working } from "./dom.js";
import { baseName, count, size } from "./format.js";
import { download } from "./links.js";

const MOST_ORIGINS = 5;
const MOST_COMPANIONS = 10;
const TRUST = { scanned: "Scanned", uploaded: "Uploaded", upstream: "From an upstream" };

export function buildView(id, parameters) {
  const outlet = new Outlet();
  outlet.show(working("Loading…"), async (signal) => {
    try {
      const build = await ask(buildPath(id), undefined, signal);
      // The server repeats the hex form of a Go build-id, so the readable one is put back.
      return page(id.includes("/") ? { ...build, build_id: id } : build, parameters);
    } catch (error) {
      if (error.status !== 404) throw error;
      return error.offered ? onlyOffered(id, error.offered[0]) : missing(id);
    }
  });
  return outlet.node;
}

function onlyOffered(id, offer) {
  return [
    el("h1", "This build has not been fetched yet"),
    el("p.lead", el("code", id)),
    el(
      "p",
      `The first download or lookup will fetch ${offer.package} ${offer.version} from `,
      el("code", offer.repository),
      ".",
    ),
  ];
}

function missing(id) {
  return [
    el("h1", "This build is not here"),
    el("p.lead", el("code", id)),
    el("p", "Put its debug file or package where the server scans, or upload it:"),
    command(`symserver upload --server ${serverUrl} PATH`),
    el(
      "p",
      "If that is only the start of an id, ",
      el("a", { href: `#/builds?${new URLSearchParams({ q: id })}` }, "search for it"),
      ".",
    ),
  ];
}

function page(build, parameters) {
  const names = build.files
    .flatMap((file) => file.origins)
    .map(({ path, member }) => baseName(member ?? path));
  const name =
    names.find((each) => !/^([0-9a-f]{14,}(\.debug)?|debuginfo|executable)$/.test(each)) ??
    names[0];
  document.title = `${name} · symserver`;
  return [
    el("h1", name, " ", el("span.tag", build.files[0].machine)),
    el("p.lead.row", el("code", build.build_id), copyButton("Copy", build.build_id)),
    build.conflict &&
      notice(
        "error",
        el(
          "p",
          el("strong", "Files with different code claim this build-id. "),
          "Answers come from the files with a role below, and are wrong for a program that is one of the others.",
        ),
      ),
    el("ul.cards", parts(build)),
    section("Resolve addresses", addressBox(build.build_id, parameters)),
    section(
      "Files",
      table(
        ["Used for", "Size", "Where it came from", "Download"],
        build.files.map((file) => fileRow(build.build_id, file, name)),
      ),
    ),
  ];
}

function parts({ has_dwarf, has_symbols, has_executable, sources, companions }) {
  const card = (title, isHeld, state, ...text) =>
    el(isHeld ? "li.held" : "li.lacking", el("h3", title), el("p.state", state), el("p", text));
  const part = (title, isHeld, gives, costs) =>
    card(title, isHeld, isHeld ? "Held" : "Missing", isHeld ? gives : costs);
  const companionCard = (kind, title, costs) => {
    const all = companions.filter((companion) => companion.kind === kind);
    const absent = all.filter(({ held }) => !held);
    const ids = absent.slice(0, MOST_COMPANIONS).map(({ id }) => el("code.path", id));
    if (absent.length)
      return card(title, false, `${absent.length} of ${all.length} missing`, costs, ids);
    const link = kind === "dwz" && all[0] && buildLink(all[0].id, all[0].id.slice(0, 12));
    return (
      all.length > 0 &&
      card(title, true, count(all.length, "file"), "All that the DWARF refers to. ", link)
    );
  };
  return [
    part(
      "DWARF",
      has_dwarf,
      "Lines, inlined calls and variables.",
      "No lines or inlined calls, but for Go’s. Index the debug package or the unstripped file.",
    ),
    part(
      "Symbols",
      has_symbols,
      "Names for code without DWARF.",
      "Code without DWARF has only its exported names. Index an unstripped file.",
    ),
    part(
      "Executable",
      has_executable,
      "Unwinding, file offsets and disassembly.",
      "File offsets do not resolve, and unwinding may stop. Index the program, stripped or not.",
    ),
    card(
      "Sources",
      sources > 0,
      sources ? count(sources, "file") : "None linked",
      sources
        ? "Shown beside frames, and served to gdb."
        : "No text beside frames or in gdb, unless a source package has it. Index the build tree.",
    ),
    companionCard("dwz", "dwz file", "Names and directories are lost. Index /usr/lib/debug/.dwz."),
    companionCard(
      "dwo",
      "Split DWARF",
      "Those units give only a symbol. Index the .dwo files or the .dwp.",
    ),
  ];
}

function fileRow(id, file, name) {
  const origin = ({ path, member }) =>
    el("div.origin", el("code.path", member ?? path), member && el("span.dim.path", `in ${path}`));
  const others = file.origins.slice(MOST_ORIGINS);
  const names = { debuginfo: `${name.replace(/\.debug$/, "")}.debug`, executable: name };
  return [
    file.roles.length
      ? file.roles.map((role) => [el("span.tag", role), " "])
      : el("span.dim", "Nothing: a better file is held"),
    [
      el("div.unbroken", size(file.size)),
      el("div.dim.unbroken", `${size(file.stored_size)} stored`),
    ],
    [
      el("div.dim", TRUST[file.trust] ?? file.trust),
      file.origins.slice(0, MOST_ORIGINS).map(origin),
      others.length > 0 &&
        el("details", el("summary", count(others.length, "more place")), others.map(origin)),
    ],
    file.roles
      .filter((role) => names[role])
      .map((role) => download(`${buildPath(id)}/${role}`, role, names[role])),
  ];
}
