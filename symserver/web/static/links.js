// Ways to reach the server's own files. A plain link would carry no token, and would get a 401.
import { Outlet, send, serverUrl, token } from "./api.js";
import { button, command, el, fill, save, working } from "./dom.js";
import { size } from "./format.js";

/** A button that saves the file at `href` as `name`, and says why if that fails. */
export function download(href, label, name) {
  const outlet = new Outlet();
  const onclick = (event) => {
    event.preventDefault();
    const progress = working("Fetching…");
    const onReceived = ({ loaded }) => fill(progress, size(loaded));
    outlet.show(progress, async (signal) => {
      if (token()) return save((await send(href, { signal, onReceived })).blob, name);
      // Without a token the browser can write the file straight to disk. It would save an error
      // page just as readily, so one byte is asked for first. The query keeps it from reusing its
      // copy of a file that a better one has since replaced.
      const uncached = `${href}?at=${Date.now()}`;
      await send(uncached, { headers: { Range: "bytes=0-0" }, signal });
      el("a", { href: uncached, download: name }).click();
    });
  };
  const onauxclick = (event) => event.button === 1 && onclick(event);
  return [el("a.button", { href, download: name, onclick, onauxclick }, label), outlet.node];
}

/** Shows the text at one of the server's paths. Link to the view, as in #/metrics. */
export function documentView(title, path) {
  const outlet = new Outlet();
  const load = () =>
    outlet.show(working("Loading…"), async (signal) => {
      const { blob } = await send(path, { signal });
      return [
        el(
          "div.row",
          button("Save", () => save(blob, path)),
          button("Reload", load),
        ),
        el("pre.document", await blob.text()),
      ];
    });
  load();
  return [el("h1", title), command(`${serverUrl}/${path}`), outlet.node];
}
