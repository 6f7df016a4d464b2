// The API's reference, made from the OpenAPI document. #/api/NAME opens one type.
import { ask, Outlet } from "./api.js";
import { el, section, table, working } from "./dom.js";

export function referenceView(openType) {
  const outlet = new Outlet();
  outlet
    .show(working("Loading…"), async (signal) =>
      page(await ask("openapi.json", undefined, signal), openType),
    )
    .then(() => outlet.node.querySelector("details[open]")?.scrollIntoView());
  return [
    el("h1", "API"),
    el(
      "p.lead",
      "These pages use nothing else. For tools there is ",
      el("a", { href: "#/openapi.json" }, "openapi.json"),
      ".",
    ),
    outlet.node,
  ];
}

function page({ paths, components }, openType) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, described]) => operation(method, path, described)),
  );
  const types = Object.entries(components.schemas).sort(([a], [b]) => a.localeCompare(b));
  return [
    section("Routes", el("div.reference", operations)),
    section(
      "Types",
      el(
        "div.reference",
        types.map(([name, schema]) => type(name, schema, name === openType)),
      ),
    ),
  ];
}

function operation(method, path, { summary, parameters, requestBody, responses, security }) {
  const needsToken = security.every((requirement) => requirement.token);
  const row = ({ name, in: place, required, schema }) => [
    el("code", name),
    place,
    spell(schema),
    required ? "required" : "",
  ];
  const answers = Object.entries(responses).map(([status, { description, content }]) => [
    status === "default" ? "Others" : status,
    content ? bodies(content) : description,
  ]);
  return el(
    "details",
    el(
      "summary",
      el(`span.method.${method}`, method.toUpperCase()),
      el("code", path),
      el("span.dim", summary),
      needsToken && el("span.tag", "token"),
    ),
    parameters.length > 0 && table(["Parameter", "In", "Type", ""], parameters.map(row)),
    table(
      ["Body", "Content"],
      [...(requestBody ? [["Request", bodies(requestBody.content)]] : []), ...answers],
    ),
  );
}

const bodies = (content) =>
  Object.entries(content).map(([mediaType, { schema }]) =>
    el("div", el("code.dim", mediaType), " ", schema && spell(schema)),
  );

function type(name, schema, open) {
  const row = ([field, kind]) => [
    el("code", field),
    spell(kind),
    schema.required?.includes(field)
      ? "required"
      : kind.default != null && el("code", JSON.stringify(kind.default)),
  ];
  // Docstrings mark code with backticks.
  const prose = (schema.description ?? "")
    .split("`")
    .map((part, at) => (at % 2 ? el("code", part) : part));
  return el(
    "details",
    { open },
    el("summary", { autofocus: open }, el("code", name)),
    schema.description && el("p", prose),
    schema.properties
      ? table(["Field", "Type", "Default"], Object.entries(schema.properties).map(row))
      : el("p", spell(schema)),
  );
}

function spell(schema) {
  const joined = (parts, word) => parts.flatMap((part, at) => (at ? [word, part] : [part]));
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    return el("a", { href: `#/api/${encodeURIComponent(name)}` }, name);
  }
  if (schema.anyOf) return joined(schema.anyOf.map(spell), " or ");
  if (schema.enum)
    return joined(
      schema.enum.map((value) => el("code", value)),
      ", ",
    );
  if (schema.prefixItems) return ["[", joined(schema.prefixItems.map(spell), ", "), "]"];
  if (schema.items) return ["list of (", spell(schema.items), ")"];
  if (schema.additionalProperties) return ["map to (", spell(schema.additionalProperties), ")"];
  return schema.pattern?.startsWith("^0[xX]") ? '"0x…"' : (schema.type ?? "any");
}
