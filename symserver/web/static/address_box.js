// The box on a build's page that resolves addresses and symbols.
import { address, splitItems } from "./addresses.js";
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
  const input = el("input", {
    ...VERBATIM,
    id: "addresses",
    value: parameters.get("address"),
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

  function resolve() {
    const words = splitItems(input.value);
    const query = new URLSearchParams({
      address: words.join(words.some((word) => /[ (]/.test(word)) ? ", " : " "),
      kind: kind.value,
      ...(returns.checked && { return: 1 }),
    });
    history.replaceState(
      null,
      "",
      `#/build/${encodeURIComponent(id)}${words.length ? `?${query}` : ""}`,
    );
    if (!words.length) return outlet.clear();
    outlet.show(working("Resolving…"), async (signal) => {
      if (words.length > MOST_ADDRESSES)
        throw new Error(`Give at most ${MOST_ADDRESSES} addresses here.`);
      const asked = {
        build_id: id,
        kind: kind.value,
        return_addresses: returns.checked,
        addresses: words.map(address),
      };
      const [module] = (await ask("symbolize", { modules: [asked] }, signal)).modules;
      const entry = (result, at) =>
        el(
          result.frames.length ? "div.entry" : "div.entry.unresolved",
          el("span.ordinal", words[at]),
          el(
            "div",
            chain(id, result),
            reason(
              result,
              result.reasons?.[0] === "module_unavailable" ? module.hint : result.hint,
            ),
          ),
        );
      return el("div.stack.addresses", module.results.map(entry));
    });
  }
  if (input.value) resolve();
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
