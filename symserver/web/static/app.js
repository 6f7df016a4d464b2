// Shows the view that the URL names, as in #/build/ID?address=0x1234.
import { buildView } from "./build.js";
import { el, fill, notice } from "./dom.js";
import { onDroppedFiles } from "./dropping.js";
import { documentView } from "./links.js";
import { referenceView } from "./reference.js";
import { acceptFiles, resolveView } from "./resolve.js";
import { searchView } from "./search.js";
import { statusView } from "./status.js";

const main = document.querySelector("main");
const VIEWS = new Map([
  ["resolve", ["Resolve", resolveView]],
  ["builds", ["Builds", searchView]],
  ["build", ["Build", buildView]],
  ["status", ["Status", statusView]],
  ["api", ["API", referenceView]],
  ["metrics", ["Metrics", () => documentView("Metrics", "metrics")]],
  ["openapi.json", ["OpenAPI", () => documentView("OpenAPI document", "openapi.json")]],
]);
const UNKNOWN = ["Not found", () => notice("error", el("p", "There is no page at this address."))];

function show() {
  const [, name, subject, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/);
  const viewName = name || "resolve";
  const [title, view] = VIEWS.get(viewName) ?? UNKNOWN;
  document.title = `${title} · symserver`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.views.split(" ").includes(viewName) ? "page" : null;
  }
  // decodeURIComponent would throw on a stray %, and URLSearchParams does not.
  const decoded = new URLSearchParams(`subject=${subject}`).get("subject");
  fill(main, view(decoded, new URLSearchParams(query)));
  const first = main.querySelector("[data-first]") ?? main;
  first.focus({ preventScroll: true });
  // The caret would otherwise stand before a query that came with the link.
  if (first.matches("input")) first.selectionStart = first.value.length;
}

onDroppedFiles((files) => {
  location.hash = "#/";
  acceptFiles(files);
});
addEventListener("hashchange", show);
show();
