// Finds builds as the user types.
import { ask, buildLink, Outlet } from "./api.js";
import { el, form, notice, submit, VERBATIM } from "./dom.js";
import { bareId, isContentId, isPlainlyAnId } from "./ids.js";
import { LONGEST_QUERY, matches, searchLink } from "./matches.js";

const TYPING_PAUSE = 150;

export function searchView(_, parameters) {
  const outlet = new Outlet();
  let timer;
  const input = el("input", {
    ...VERBATIM,
    type: "search",
    id: "query",
    maxlength: LONGEST_QUERY,
    value: parameters.get("q")?.slice(0, LONGEST_QUERY),
    "data-first": true,
    "aria-label": "Build-id, file name, package or image",
    placeholder: "c561f3aa, libc.so, python3.11-dbg",
    oninput: () => {
      clearTimeout(timer);
      timer = setTimeout(searchIfShown, TYPING_PAUSE);
    },
  });
  const searchIfShown = () => input.isConnected && search();

  function search() {
    const text = input.value.trim();
    const query = new URLSearchParams({ q: text });
    history.replaceState(null, "", text ? `#/builds?${query}` : "#/builds");
    if (!text) return outlet.clear();
    outlet.show(null, async (signal) => {
      const found = await ask(`search?${query}`, undefined, signal);
      const isEmpty = !found.builds.length && !found.offered;
      return [isEmpty && nothingFound(text, found.complete), matches(found, searchIfShown)];
    });
  }
  search();
  return [
    el("h1", "Find a build"),
    el(
      "p.lead",
      "Type the start of a build-id, a file name, a package or an image. More words narrow it down, as in ",
      el("code", "xfs 6.1.0"),
      ".",
    ),
    form("form.row", search, input, submit("Search")),
    outlet.node,
  ];
}

function nothingFound(text, isComplete) {
  const say = (...parts) => notice("warning", el("p", parts));
  const words = text.split(/\s+/);
  const id = bareId(text);
  if (!isComplete)
    return say("Too many builds start like that to sift them all. Give a longer word.");
  if (isPlainlyAnId(id) && !isContentId(id)) {
    const link = buildLink(id, "ask for this build by its id");
    return say("No stored build has this id. Upstream servers cannot be searched, so ", link, ".");
  }
  if (words.length === 1)
    return say(
      "No build’s id, file name, package or image starts like that. Names are case-sensitive.",
    );
  return say(
    "No build has all of these words. A debug package names its files by their ids, and a ",
    "repository lists no files, so a file’s name is known only once that file is stored. Try one word: ",
    words.map((word, at) => [at > 0 && ", ", searchLink(word)]),
    ".",
  );
}
