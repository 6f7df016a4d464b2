// A frame's arguments and locals. A value that has parts folds, and they are built when it opens.
import { el, fold } from "./dom.js";
import { count, number } from "./format.js";

const LONGEST_PREVIEW = 100;
const ESCAPES = { "\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\0": "\\0" };

/** Gives nothing for a frame whose build has no DWARF, since the frame itself says so. */
export function variablesOf({ variables = [], variables_reason, variables_hint }, open) {
  const lacking =
    variables_reason &&
    variables_reason !== "no_variable_info" &&
    el(
      "p.reason",
      el("strong", variables.length ? "Some variables are missing. " : "No variables. "),
      variables_hint ?? variables_reason.replaceAll("_", " "),
    );
  if (!variables.length) return lacking;
  const parameters = variables.filter((each) => each.parameter).length;
  const locals = variables.length - parameters;
  const counts = [parameters && count(parameters, "argument"), locals && count(locals, "local")];
  const summary = [
    counts.filter(Boolean).join(", "),
    el("span.preview", outline({ members: variables }).slice(1, -1)),
  ];
  const row = ({ name, parameter, shadowed, type, value }) =>
    valueRow(name ?? "??", value, [
      type && [" ", el("span.type", type)],
      parameter && [" ", el("span.tag", "argument")],
      shadowed && [" ", el("span.tag", "shadowed")],
    ]);
  return fold("details.variables", summary, open, () => [variables.map(row), lacking]);
}

function valueRow(name, value, notes) {
  const line = [name && [el("span.variable", name), " = "], describe(value), notes];
  const whole = pointedAt(value);
  if (!(whole.members ?? whole.elements)?.length) return el("div.value", line);
  return fold("details.value", line, false, () => partRows(whole));
}

const pointedAt = (value) => (value.target ? pointedAt(value.target) : value);

function partRows({ members, elements, length, truncated }) {
  let index = 0;
  const elementRow = (element) => {
    const first = index;
    index += element.repeats ?? 1;
    return valueRow(index - first > 1 ? `[${first}…${index - 1}]` : `[${first}]`, element);
  };
  const rows = members?.map((m) => valueRow(memberName(m), m.value)) ?? elements.map(elementRow);
  const rest = length > index && elements ? count(length - index, "more element") : "The rest";
  return [rows, truncated && el("div.value.dim", `${rest}: too much to show`)];
}

const memberName = ({ name, base }) => (base ? `<${name}>` : name);

/** The value on one line. What is not known says why, in words that cannot pass for a string. */
function describe(value) {
  const parts = [
    knownText(value),
    value.reason && el("span.unknown", `<${value.hint}>`),
    value.use_count != null && `(use count ${value.use_count}, weak count ${value.weak_count})`,
    value.target && ["→ ", describe(value.target)],
  ];
  return parts.filter(Boolean).flatMap((part, at) => (at ? [" ", part] : [part]));
}

function knownText(value) {
  switch (value.kind) {
    case "character":
      return value.text ? `${value.value} '${value.text}'` : value.value;
    case "complex":
      return `${value.value} + ${value.imaginary}i`;
    case "enum":
      return value.name ?? value.value;
    case "pointer":
    case "reference":
      return addressText(value);
    case "string":
      return quoted(value);
    case "array":
    case "struct":
    case "union":
    case "variant":
      return outline(value);
    case "bytes":
      return `<bytes ${value.bytes}>`;
    default:
      return value.value;
  }
}

function addressText({ kind, value, symbol }) {
  const address = value && (kind === "reference" ? `@${value}` : value);
  const name = symbol && `<${symbol.name}${symbol.offset ? `+${symbol.offset}` : ""}>`;
  return [address, name].filter(Boolean).join(" ");
}

function quoted({ text = "", bytes, length, truncated }) {
  // The server gives the bytes when they are not UTF-8, and so each is shown by its number.
  const content = bytes
    ? bytes.replace(/../g, (hex) => {
        const code = parseInt(hex, 16);
        return code < 0x20 || code > 0x7e ? `\\x${hex}` : escaped(String.fromCharCode(code));
      })
    : escaped(truncated ? text.replace(/\0+$/, "") : text);
  const whole = length == null ? "" : ` (length ${number(length)})`;
  return truncated ? `"${content}"…${whole}` : `"${content}"`;
}

const escaped = (text) => text.replace(/[\\"\n\t\0]/g, (character) => ESCAPES[character]);

/** As many of the first parts as fit on a line. */
function outline({ name, members, elements, truncated }) {
  const parts = members ?? elements ?? [];
  if (name && !parts.length) return name;
  let text = "";
  let shown = 0;
  for (const part of parts) {
    const label = members && memberName(part);
    const named = (label ? `${label} = ` : "") + glance(members ? part.value : part);
    const next = shown ? `, ${named}` : named;
    if (text.length + next.length > LONGEST_PREVIEW) break;
    text += next;
    shown++;
  }
  if (truncated || shown < parts.length) text += shown ? ", …" : "…";
  return `${name ? `${name} ` : ""}{${text}}`;
}

function glance(value) {
  const hasParts = (value.members ?? value.elements)?.length;
  const known = hasParts ? "{…}" : knownText(value);
  const text = [known, value.reason && `<${value.hint}>`].filter(Boolean).join(" ") || "…";
  return value.repeats > 1 ? `${text} × ${number(value.repeats)}` : text;
}
