"use strict";
const byId = (id) => document.getElementById(id);
const NARROWEST_LABEL = 24; // pixels

// The frames are kept in the order of the file, which has the root first and then each row.
const frames = new Map();
for (const node of byId("frames").children) {
  const [start, weight] = node.dataset.span.split(" ").map(Number);
  const name = node.querySelector("text").textContent;
  frames.set(node, { node, start, weight, name, y: Number(node.getAttribute("y")) });
}
const [root] = frames.values();
let zoomed = root;

function zoom(target) {
  if (!target) return;
  zoomed = target;
  const pixels = byId("frames").width.baseVal.value;
  for (const { node, start, weight, y } of frames.values()) {
    const left = Math.max(start, target.start) - target.start;
    const right = Math.min(start + weight, target.start + target.weight) - target.start;
    node.classList.toggle("hidden", right <= left);
    if (right <= left) continue;
    const share = (right - left) / target.weight;
    node.setAttribute("x", `${(100 * left) / target.weight}%`);
    node.setAttribute("width", `${100 * share}%`);
    node.classList.toggle("caller", y > target.y);
    node.classList.toggle("narrow", share * pixels < NARROWEST_LABEL);
  }
  byId("reset").classList.toggle("hidden", target === root);
}

// A query is plain text unless it is between slashes, since names are full of special characters.
function matcher(query) {
  if (!/^\/.+\/$/.test(query)) return (name) => name.toLowerCase().includes(query.toLowerCase());
  const pattern = new RegExp(query.slice(1, -1));
  return (name) => pattern.test(name);
}

function search(query) {
  let matches = () => false;
  let error = "";
  try {
    if (query) matches = matcher(query);
  } catch {
    error = "Not a regular expression";
  }
  const found = [];
  for (const frame of frames.values()) {
    if (frame.node.classList.toggle("match", frame !== root && matches(frame.name))) {
      found.push(frame);
    }
  }
  // A match that was called from another match is already counted in that one's width.
  const outermost = [];
  let end = 0;
  for (const frame of found.sort((a, b) => a.start - b.start)) {
    if (frame.start >= end) outermost.push(frame);
    end = Math.max(end, frame.start + frame.weight);
  }
  const percent = (share) => `${(100 * outermost.reduce((n, f) => n + share(f), 0)).toFixed(2)}%`;
  const side = (index) => percent(({ node }) => Number(node.dataset.shares.split(" ")[index]));
  const matched = root?.node.dataset.shares
    ? `base ${side(0)}, new ${side(1)}`
    : percent(({ weight }) => weight / root.weight);
  byId("matched").textContent = error || (query && `Matched: ${matched}`);
}

// The arrow keys move a selection: up to a callee, down to the caller, or along the row.
let current = root;
function step(key) {
  const { start, weight, y } = current;
  const shown = [...frames.values()].filter(({ node }) => !node.classList.contains("hidden"));
  const row = shown.filter((frame) => frame.y === y);
  const stack = shown.filter((f) => f.start < start + weight && start < f.start + f.weight);
  const next = {
    ArrowLeft: row[row.indexOf(current) - 1],
    ArrowRight: row[row.indexOf(current) + 1],
    ArrowUp: stack.filter((f) => f.y < y).sort((a, b) => b.y - a.y || b.weight - a.weight)[0],
    ArrowDown: stack.findLast((frame) => frame.y > y),
  }[key];
  current.node.classList.remove("current");
  current = next ?? current;
  current.node.classList.add("current");
  current.node.querySelector("rect").scrollIntoView({ block: "nearest" });
  byId("details").textContent = current.node.querySelector("title").textContent;
}

const frameOf = (event) => frames.get(event.target.closest("[data-span]"));
byId("frames").addEventListener("click", (event) => zoom(frameOf(event)));
byId("frames").addEventListener("mouseover", (event) => {
  byId("details").textContent = frameOf(event)?.node.querySelector("title").textContent ?? "";
});
byId("frames").setAttribute("tabindex", "0");
byId("frames").addEventListener("keydown", (event) => {
  if (event.key === "Enter") zoom(current);
  if (root && event.key.startsWith("Arrow")) {
    event.preventDefault();
    step(event.key);
  }
});
byId("reset").addEventListener("click", () => zoom(root));
byId("search").addEventListener("input", (event) => search(event.target.value));
// In an iframe this script may run before the graph has a width, and no resize event follows when
// it gets one. So the size is observed instead.
let hasScrolled = false;
new ResizeObserver(([{ contentRect }]) => {
  zoom(zoomed);
  // The top of a tall graph is mostly thin spikes, so the view starts at the bottom.
  if (!hasScrolled) scrollTo(0, document.documentElement.scrollHeight);
  hasScrolled ||= contentRect.width > 0;
}).observe(document.documentElement);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") zoom(root);
});

// The title and the details stay in view while the frames of a tall graph scroll between them.
function pinHeadAndFoot() {
  const below = byId("frames").ownerSVGElement.height.baseVal.value - scrollY - innerHeight;
  byId("head").setAttribute("transform", `translate(0 ${scrollY})`);
  byId("foot").setAttribute("transform", `translate(0 ${-Math.max(below, 0)})`);
}
addEventListener("scroll", pinHeadAndFoot);
addEventListener("resize", pinHeadAndFoot);

// symserver's pages put the graph in an HTML document in an iframe. A page does not see files that
// are dragged over an iframe, so the graph tells it about them.
if (parent !== window && document.body) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      parent.postMessage({ type, files: [...event.dataTransfer.files] }, "*");
    });
  }
}

byId("controls").classList.remove("hidden");
zoom(root);
