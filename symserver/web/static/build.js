// The page of one build: what is stored and what is missing, an address box, downloads and origins.
import { addressBox } from "./address_box.js";
import { ask, buildLink, buildPath, Outlet } from "./api.js";
import { copyButton, el, notice, section, table, working } from "./dom.js";
import { baseName, count, size } from "./format.js";
import { bareId, isContentId, isWellFormed } from "./ids.js";
import { download } from "./links.js";
import { searchLink } from "./matches.js";
import { availabilityOf, buildOffer } from "./offers.js";
import { unstoredBuild } from "./unstored_build.js";

const MOST_ORIGINS = 5;
const MOST_COMPANIONS = 10;
const TRUST = { scanned: "Scanned", uploaded: "Uploaded", upstream: "From an upstream" };
const REPOSITORY_TRUST = { scanned: "From a repository", upstream: "From an unsigned repository" };

export function buildView(subject, parameters) {
  const id = bareId(subject);
  const outlet = new Outlet();
  const load = (options, tried) =>
    outlet.show(working("Loading…"), async (signal) => {
      const build = isWellFormed(id) && (await storedBuild(id, signal));
      if (!build) return unstoredBuild(id, tried, reload, signal);
      // The page sets the title and the URL, which by now may belong to another view.
      return outlet.node.isConnected && page(build, options, offerFor(build, tried, reload));
    });
  // The address box keeps what was typed in the URL, so it is read from there again.
  const reload = (tried) => {
    const options = new URLSearchParams(location.hash.replace(/^[^?]*/, ""));
    if (outlet.node.isConnected) load(options, tried);
  };
  load(parameters);
  return outlet.node;
}

async function storedBuild(id, signal) {
  try {
    const build = await ask(buildPath(id), undefined, signal);
    // The server repeats the hex form of a Go build-id, so the readable one is put back.
    return id.includes("/") ? { ...build, build_id: id } : build;
  } catch (error) {
    // The second code means that it is not stored, and that a repository could not be asked.
    if (["missing", "upstream_failed"].includes(error.body?.error?.code)) return null;
    throw error;
  }
}

/** An upstream may be slow to say whether it has a file, so the page does not wait for that. */
function offerFor(build, tried, reload) {
  if (build.has_dwarf && build.has_executable) return null;
  const outlet = new Outlet();
  outlet.show(working("Looking for the missing files…"), async (signal) =>
    buildOffer(tried ?? (await availabilityOf(build.build_id, signal)), reload),
  );
  return outlet.node;
}

function page(build, parameters, offer) {
  const id = build.build_id;
  const names = build.files
    .flatMap((file) => file.origins)
    .map(({ path, member }) => baseName(member ?? path));
  const name =
    names.find((each) => !/^([0-9a-f]{14,}(\.\w+)?|debuginfo|executable)$/.test(each)) ??
    (build.uses_kallsyms ? "kallsyms" : names[0]);
  const machine = build.files.map((file) => file.machine).find((each) => each !== "none");
  document.title = `${name} · symserver`;
  return [
    el("h1", name, machine && [" ", el("span.tag", machine)]),
    el("p.lead.row", el("code", id), copyButton("Copy", id)),
    isContentId(id) &&
      el(
        "p.dim",
        "This is a content id, which is made from the bytes of one file. It stands in for a ",
        "build-id in lookups, but debuggers cannot use it, and stripping the file changes it.",
      ),
    build.conflict && conflict(id),
    el("ul.cards", parts(build)),
    offer,
    section("Resolve addresses", addressBox(id, parameters)),
    section(
      "Files",
      table(
        ["Used for", "Size", "Where it came from", "Download"],
        build.files.map((file) => fileRow(id, file, name)),
      ),
    ),
  ];
}

function conflict(id) {
  const [what, outcome] = isContentId(id)
    ? [
        "Different files claim this id. ",
        "If they have one content id, none of them answers. Delete the build, and store the right file again.",
      ]
    : [
        "Files with different code claim this build-id. ",
        "Answers come from the files with a role below, and are wrong for a program that is one of the others.",
      ];
  return notice("error", el("p", el("strong", what), outcome));
}

function parts(build) {
  const { has_dwarf, has_symbols, has_executable, has_go_table, sources, companions } = build;
  const card = (title, isHeld, state, ...text) =>
    el(isHeld ? "li.held" : "li.lacking", el("h3", title), el("p.state", state), el("p", text));
  const part = (title, isHeld, gives, costs) =>
    card(title, isHeld, isHeld ? "Stored" : "Missing", isHeld ? gives : costs);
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
  if (build.uses_kallsyms)
    return [
      card(
        "Symbols",
        true,
        "From kallsyms",
        "Names for the kernel’s own functions in any boot, but not for its modules. ",
        "Each boot moves the kernel, so give a place as a symbol and an offset.",
      ),
      part("DWARF", false, "", "No lines or inlined calls. Index this kernel’s vmlinux."),
    ];
  return [
    part(
      "DWARF",
      has_dwarf,
      "Lines, inlined calls and variables.",
      [
        has_go_table ? "No variables, and no lines for C code. " : "No lines or inlined calls. ",
        "Index the debug package or the unstripped file.",
      ],
    ),
    has_go_table && !has_symbols
      ? card("Symbols", true, "From Go’s table", "Names and lines for the code that is in Go.")
      : part(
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

function origin({ path, member, package: name, version, image, image_digest: digest }) {
  return el(
    "div.origin",
    el("code.path", member ?? path),
    name && el("span.path", "Package ", searchLink(`${name} ${version}`)),
    image && el("span.path", { title: digest }, "Image ", searchLink(image)),
    member && el("span.dim.path", `in ${path}`),
  );
}

function fileRow(id, file, name) {
  const isFromRepository = file.origins.every((each) => each.from_repository);
  const trust = (isFromRepository ? REPOSITORY_TRUST : TRUST)[file.trust] ?? file.trust;
  const others = file.origins.slice(MOST_ORIGINS);
  const names = { debuginfo: `${name.replace(/\.debug$/, "")}.debug`, executable: name };
  return [
    file.roles.length
      ? file.roles.map((role) => [el("span.tag", role), " "])
      : el("span.dim", "Nothing: a better file is stored"),
    [
      el("div.unbroken", size(file.size)),
      el("div.dim.unbroken", `${size(file.stored_size)} stored`),
    ],
    [
      el("div.dim", trust),
      file.origins.slice(0, MOST_ORIGINS).map(origin),
      others.length > 0 &&
        el("details", el("summary", count(others.length, "more place")), others.map(origin)),
      file.content_id &&
        file.content_id !== id &&
        el("div.dim.path", "Content id ", el("code", file.content_id)),
    ],
    file.roles
      .filter((role) => names[role])
      .map((role) => download(`${buildPath(id)}/${role}`, role, names[role])),
  ];
}
