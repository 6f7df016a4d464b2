// Puts a flame graph that the server has drawn into an iframe.
import { el } from "./dom.js";

let shownUrl;

export function graphFrame(svg) {
  URL.revokeObjectURL(shownUrl);
  // The SVG goes inside an HTML document, which an iframe scrolls where it would squeeze an SVG.
  shownUrl = URL.createObjectURL(
    new Blob(["<!doctype html>", svg], { type: "text/html; charset=utf-8" }),
  );
  const [, height] = svg.match(/<svg [^>]*height="(\d+)"/);
  const onload = ({ target }) => target.scrollIntoView({ block: "nearest" });
  return [
    // The sandbox gives the graph an origin of its own, so its script cannot read the token.
    el("iframe", { src: shownUrl, sandbox: "allow-scripts", height, title: "Flame graph", onload }),
    el(
      "p.dim",
      "Click a frame to zoom, or move with the arrow keys and press Enter. Esc zooms out.",
    ),
  ];
}
