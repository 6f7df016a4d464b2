// A profile as a flame graph. The server draws it, and this puts it in an iframe.
import { send } from "./api.js";
import { button, el, fill, save } from "./dom.js";
import { size } from "./format.js";

let shownUrl;

/** `advice` is added if the server finds that the body is no profile. */
export function showProfile(outlet, body, name, advice) {
  const bar = el("progress", { "aria-label": "Progress" });
  const step = el("span", { role: "status" });
  const meanwhile = el(
    "div.progress",
    bar,
    step,
    button("Cancel", () => outlet.clear()),
  );

  outlet.show(meanwhile, async (signal) => {
    let ticker;
    const onSent = ({ loaded, total }) => {
      Object.assign(bar, { max: total, value: loaded });
      fill(step, `Sending ${name}: ${size(loaded)} of ${size(total)}`);
      if (loaded < total) return;
      const started = Date.now();
      const tick = () =>
        fill(
          step,
          `Unwinding and resolving ${name}: ${Math.round((Date.now() - started) / 1000)} s`,
        );
      bar.removeAttribute("value");
      ticker ??= setInterval(tick, 1000);
      tick();
    };
    fill(step, `Sending ${name}`);
    try {
      return await graph(await send("profile?format=svg", { body, signal, onSent }), name);
    } catch (error) {
      if (error.status === 400) error.message = error.message.replace(/^the body/, () => name);
      if (error.status === 400 && advice) error.message += `. ${advice}`;
      throw error;
    } finally {
      clearInterval(ticker);
    }
  });
}

async function graph({ blob, hint }, name) {
  URL.revokeObjectURL(shownUrl);
  // The SVG goes inside an HTML document, which an iframe scrolls where it would squeeze an SVG.
  shownUrl = URL.createObjectURL(
    new Blob(["<!doctype html>", blob], { type: "text/html; charset=utf-8" }),
  );
  const [, height] = (await blob.slice(0, 400).text()).match(/<svg [^>]*height="(\d+)"/);
  const onload = ({ target }) => target.scrollIntoView({ block: "nearest" });
  const notes = hint
    .split("\n")
    .slice(1)
    .map((note) => el("li", note.trim()));
  return [
    el(
      "div.toolbar",
      el("h2", name),
      button("Save SVG", () => save(blob, `${name}.svg`)),
    ),
    notes.length > 0 &&
      el(
        "details.notice.warning",
        { open: notes.length <= 4 },
        el("summary", "What is unresolved or guessed, and why"),
        el("ul", notes),
      ),
    // The sandbox gives the graph an origin of its own, so its script cannot read the token.
    el("iframe", { src: shownUrl, sandbox: "allow-scripts", height, title: "Flame graph", onload }),
    el(
      "p.dim",
      "Click a frame to zoom, or move with the arrow keys and press Enter. Esc zooms out.",
    ),
  ];
}
