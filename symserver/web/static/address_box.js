// The box on a build's page that resolves addresses and symbols.
import { isHexWord, parseItem, splitItems, splitLink } from "./addresses.js";
import { ask, Outlet } from "./api.js";
import { el, form, submit, VERBATIM, working } from "./dom.js";
import { chain, reason } from "./frames.js";

const MOST_ADDRESSES = 2000;
const KINDS = {
  virtual: "In the ELF file",
  file_offset: "File offsets",
  image_offset: "From the load address",
};

export function addressBox(id, parameters) {
  const outlet = new Outlet();
  const linked = parameters.getAll("address").join(", ");
  const input = el("input", {
    ...VERBATIM,
    id: "addresses",
    value: linked,
    "aria-label": "Addresses",
    placeholder: "4fa2f8 0x4fa310 main+0x1c geo::area(int)+4",
  });
  const kind = el(
    "select",
    { "aria-label": "Kind of address" },
    Object.entries(KINDS).map(([value, label]) =>
      el("option", { value, selected: value === parameters.get("kind") }, label),
    ),
  );
  const returns = el("input", { type: "checkbox", checked: parameters.has("return") });
  const module = () => ({ build_id: id, kind: kind.value, return_addresses: returns.checked });

  function resolve() {
    const items = splitItems(input.value);
    const query = new URLSearchParams({
      address: listed(items),
      ...(kind.value !== "virtual" && { kind: kind.value }),
      ...(returns.checked && { return: 1 }),
    });
    const page = `#/build/${encodeURIComponent(id)}`;
    history.replaceState(null, "", items.length ? `${page}?${query}` : page);
    if (!items.length) return outlet.clear();
    outlet.show(working("Resolving…"), (signal) => answers(module(), items, signal));
  }

  if (linked.trim()) {
    outlet.show(working("Resolving…"), async (signal) => {
      const items = await itemsOfLink(id, linked, parameters.has("kind"), signal);
      if (input.value === linked) input.value = listed(items);
      return answers(module(), items, signal);
    });
  }
  return [
    form(
      "form.row",
      resolve,
      input,
      kind,
      el("label", returns, "Return addresses"),
      submit("Resolve"),
    ),
    outlet.node,
  ];
}

/** Commas keep a link from reading a number after a name as that name's offset. */
const listed = (items) => items.join(items.every((item) => /^\d/.test(item)) ? " " : ", ");

async function symbolize(module, addresses, signal) {
  if (addresses.length > MOST_ADDRESSES)
    throw new Error(`Give at most ${MOST_ADDRESSES} addresses here.`);
  if (!addresses.length) return { results: [] };
  return (await ask("symbolize", { modules: [{ ...module, addresses }] }, signal)).modules[0];
}

/** Maps those of `names` that the build has to the sizes of their symbols, or to 0 if unknown. */
async function storedSymbols(id, names, signal) {
  const asked = names.map((symbol) => ({ symbol }));
  const { results } = await symbolize({ build_id: id }, asked, signal);
  const isStored = ({ address, reasons }) => address || reasons?.includes("ambiguous_symbol");
  const sizes = results.map((each, at) => isStored(each) && [names[at], each.symbol?.size ?? 0]);
  return new Map(sizes.filter(Boolean));
}

/**
 * A number after a name is its offset, as in the API's queries. But the first release wrote the
 * list `main 0x1139` in the same way, and always with a `kind`. So in a link that has one, the
 * number is an offset only if it lies within the function.
 */
async function itemsOfLink(id, linked, hasKind, signal) {
  const parts = splitLink(linked);
  const isDoubtful = ({ name }) => name && (hasKind || isHexWord(name));
  const names = parts.filter(isDoubtful).map(({ name }) => name);
  const sizes = await storedSymbols(id, names, signal);
  const items = [];
  for (const part of parts) {
    const { item, name, offset } = part;
    const fits = hasKind ? offset < sizes.get(name) : sizes.has(name);
    items.push((isDoubtful(part) ? fits : name) ? `${items.pop()}+${item}` : item);
  }
  return items;
}

async function answers(module, items, signal) {
  const id = module.build_id;
  const stored = await storedSymbols(id, items.filter(isHexWord), signal);
  const places = items.map((item) => (stored.has(item) ? { symbol: item } : parseItem(item)));
  const { results, hint } = await symbolize(module, places.filter(Boolean), signal);
  const entry = (item, at) => {
    const result = places[at] && results.shift();
    const isUnavailable = result?.reasons?.[0] === "module_unavailable";
    return el(
      result?.frames.length ? "div.entry" : "div.entry.unresolved",
      el("span.ordinal", item),
      result
        ? el(
            "div",
            chain(id, result),
            reason(result, isUnavailable ? hint : result.hint),
            !isUnavailable && reading(item, stored.has(item), result),
          )
        : unreadable(item),
    );
  };
  return el("div.stack.addresses", items.map(entry));
}

/** Says how a word was read that could be either a name or an address. */
function reading(item, isSymbol, { frames }) {
  const note = (text) => el("p.reason.reading", text);
  if (isSymbol) return note(`Read as the symbol ${item}. For the address, write 0x${item}.`);
  // Under every ordinary address such as a3f10, the note would be noise.
  const needsNote = isHexWord(item) && !(frames.length && /\d/.test(item));
  return needsNote && note(`Read as the address 0x${item}, since no symbol has this name.`);
}

function unreadable(item) {
  return el(
    "p.reason",
    el("strong", "Not understood. "),
    /^(0x)?[0-9a-f]+$/i.test(item)
      ? "This number has more than 64 bits."
      : "Give a hex address, or a symbol with or without an offset, like main+0x1c.",
  );
}
