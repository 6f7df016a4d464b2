// The page of an id under which nothing is stored: who offers it, what starts like it, or advice.
import { ask, serverUrl } from "./api.js";
import { button, command, el, section } from "./dom.js";
import { isContentId, isPlainlyAnId, isWellFormed } from "./ids.js";
import { LONGEST_QUERY, matches, searchLink } from "./matches.js";
import { availabilityOf, buildOffer, hasState } from "./offers.js";

/** `tried` is the outcome of a fetch, if there has been one. `reload` shows the page anew. */
export async function unstoredBuild(id, tried, reload, signal) {
  const query = new URLSearchParams({ q: id.slice(0, LONGEST_QUERY) });
  const [found, availability] = await Promise.all([
    id ? ask(`search?${query}`, undefined, signal) : { builds: [] },
    tried ?? (isWellFormed(id) ? availabilityOf(id, signal) : null),
  ]);
  const headed = (title, ...rest) => [el("h1", title), el("p.lead", el("code", id)), rest];
  const offer = availability && buildOffer(availability, reload);
  const isOfferedItself = (each) => each.build_ids?.includes(id.toLowerCase());

  if (hasState(availability, "stored"))
    return headed("This build has just arrived", button("Show it", () => reload()));
  if (hasState(availability, "offered"))
    return headed(
      "This build has not been fetched yet",
      offer,
      el("p.dim", "It is also fetched by itself, when a debugger or a lookup first asks for it."),
    );
  if (found.builds.length || found.offered?.some((each) => !isOfferedItself(each)))
    return headed("These builds start like that", matches(found, () => reload()));
  if (!isPlainlyAnId(id)) return headed("No build starts like that", notAWholeId(id));
  if (offer)
    return headed("This build is not stored, but may exist elsewhere", offer, howToAdd(id));
  return headed("This build is not here", howToAdd(id));
}

function notAWholeId(id) {
  const isHex = /^[0-9a-f]+$/i.test(id);
  return [
    el(
      "p",
      isHex ? `This has ${id.length} hex digits. ` : "This is not a whole build-id. ",
      "A build-id has an even number of hex digits, usually 40. Check that all of it was copied, or ",
      searchLink("", "search by name"),
      ". This prints the id of a file:",
    ),
    command("readelf -n FILE | grep 'Build ID'"),
  ];
}

const howToAdd = (id) =>
  section(
    "To add it",
    el(
      "p",
      isContentId(id)
        ? "No repository or upstream knows content ids. Put the very file that ran where the server scans, or upload it:"
        : "Put its debug file or package where the server scans, or upload it:",
    ),
    command(`symserver upload --server ${serverUrl} PATH`),
  );
