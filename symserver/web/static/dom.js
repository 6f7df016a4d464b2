// Builds elements. Strings only ever become text nodes, so nothing from a binary is markup.

// Control characters, and the direction marks that would reorder the text after them.
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** `el("a.button", {href}, "text", [more])`. Children that are false, null or "" are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(String(child).replace(UNPRINTABLE, escaped));
  }
  return node;
}

const TEXT_BOX = "textarea, input:not([type=checkbox], [type=radio], [type=file])";

/**
 * Like `fill`, for content that arrives late. Its `autofocus` element gets the focus only if nobody
 * can be typing. Someone who was typing in the old content goes on in the box of the same label.
 */
export function refill(node, content) {
  const before = document.activeElement;
  const { value, selectionStart, selectionEnd, ariaLabel } = before;
  fill(node, content);
  const wasReplaced = !before.isConnected && before.matches(TEXT_BOX) && ariaLabel;
  const successor = wasReplaced && node.querySelector(`[aria-label="${CSS.escape(ariaLabel)}"]`);
  if (successor && successor.matches(TEXT_BOX)) {
    Object.assign(successor, { value, selectionStart, selectionEnd }).focus();
  } else if (!document.activeElement.matches(`${TEXT_BOX}, select, iframe`)) {
    node.querySelector("[autofocus]")?.focus();
  }
}

export const button = (label, onclick, attributes = {}) =>
  el("button", { type: "button", onclick, ...attributes }, label);

export const submit = (label) => el("button.primary", { type: "submit" }, label);

export function form(selector, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return el(selector, { onsubmit }, ...children);
}

/** Attributes for boxes that take ids, paths or crash text, which no browser should correct. */
export const VERBATIM = { spellcheck: "false", autocomplete: "off", autocapitalize: "off" };

export const section = (title, ...children) => el("section", el("h2", title), children);

/** A `details` element whose content is made by `content()`, the first time that it is open. */
export function fold(selector, summary, open, content) {
  const node = el(selector, { open }, el("summary", summary));
  const build = () => node.append(el("div.unfolded", content()));
  if (open) build();
  else node.addEventListener("toggle", build, { once: true });
  return node;
}

export const notice = (kind, ...children) =>
  el(`div.notice.${kind}`, { role: kind === "error" ? "alert" : "status" }, children);

export const working = (what) => el("p.working", { role: "status" }, what);

/** In a narrow window each row becomes a block, and each cell shows its heading. */
export function table(headings, rows) {
  const cell = (content, at) => el("td", { "data-heading": headings[at] }, el("div", content));
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        headings.map((heading) => el("th", { scope: "col" }, heading)),
      ),
    ),
    el(
      "tbody",
      rows.map((row) => el("tr", row.map(cell))),
    ),
  );
}

export function copyButton(label, text) {
  const node = button(label, async () => {
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else copyWithoutHttps(text, node);
    fill(node, "Copied");
    setTimeout(() => fill(node, label), 1500);
  });
  return node;
}

function copyWithoutHttps(text, beside) {
  const area = el("textarea.unseen");
  area.value = text;
  beside.after(area);
  area.select();
  document.execCommand("copy");
  area.remove();
  beside.focus();
}

export const command = (text) => el("div.command", el("pre", text), copyButton("Copy", text));

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
