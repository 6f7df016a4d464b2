// Shows the answer of a search: the stored builds, and the packages that repositories offer.
import { buildLink } from "./api.js";
import { el, notice, section, table } from "./dom.js";
import { baseName, count, day } from "./format.js";
import { isContentId } from "./ids.js";
import { offerTable } from "./offers.js";

export const LONGEST_QUERY = 1024;

export const searchLink = (words, text = words) =>
  el("a", { href: `#/builds?${new URLSearchParams({ q: words })}` }, text);

/** `onFetched` is called when a package has been stored, so that the search can be repeated. */
export function matches(found, onFetched) {
  const { builds, complete, offered, more_offered: hasMore, repository_error: problem } = found;
  const total = builds.length ? count(builds.length, "stored build") : "No stored build matches";
  const caveat = complete ? "" : ", but there may be more. Give a longer or a rarer word.";
  return [
    (builds.length > 0 || offered) && el("p.dim", { role: "status" }, total, caveat),
    builds.length > 0 && table(["File", "Build-id", "Stored", "Modified"], builds.map(row)),
    offered &&
      section(
        "Packages that repositories offer",
        el(
          "p.dim",
          "A package is also fetched by itself, when one of its builds is first asked for.",
          hasMore && " There may be more than these. Add a word, such as a version.",
        ),
        offerTable(offered, onFetched),
      ),
    problem && notice("warning", el("p", `Some packages may be left out, because of ${problem}`)),
  ];
}

function row(build) {
  const id = build.build_id;
  const place = build.package
    ? `${build.package} ${build.version}`
    : build.archive
      ? baseName(build.archive)
      : build.file;
  return [
    [
      buildLink(id, baseName(build.file)),
      (build.package || !build.image) && el("div.dim.path", { title: build.archive }, place),
      build.image && el("div.dim.path", `Image ${build.image}`),
    ],
    [
      el("code.dim", { title: id }, id.slice(0, 16)),
      isContentId(id) && [" ", el("span.tag", "content id")],
    ],
    [
      build.has_kallsyms && [part("kallsyms", true), " "],
      part("DWARF", build.has_dwarf),
      " ",
      part("executable", build.has_executable),
    ],
    el("span.unbroken", day(build.mtime)),
  ];
}

const part = (what, isStored) =>
  el(isStored ? "span.tag.good" : "span.tag", isStored ? what : `no ${what}`);
