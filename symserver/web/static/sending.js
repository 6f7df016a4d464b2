// What profiles and dumps share: a large file is sent, and sent again when a build is picked.
import { jsonOf, needsToken, send } from "./api.js";
import { button, el, fill } from "./dom.js";
import { size } from "./format.js";

/** Whether the page can go on after this error. If not, its `Outlet` has to deal with it. */
export const isRefusal = (error, signal) =>
  !signal.aborted && error.status !== undefined && !needsToken(error);

/** A bar that follows a file to the server, and then counts the seconds of the server's work. */
export class SendingProgress {
  #bar = el("progress", { "aria-label": "Progress" });
  #step = el("span", { role: "status" });

  constructor(cancel) {
    this.node = el("div.progress", this.#bar, this.#step, button("Cancel", cancel));
  }

  /** Resolves to the JSON answer. `query` is a list of names and values. */
  async post(route, query, body, name, signal) {
    let ticker;
    const onSent = ({ loaded, total }) => {
      Object.assign(this.#bar, { max: total, value: loaded });
      fill(this.#step, `Sending ${name}: ${size(loaded)} of ${size(total)}`);
      if (loaded < total) return;
      const started = Date.now();
      const tick = () => {
        const seconds = Math.round((Date.now() - started) / 1000);
        fill(this.#step, `Unwinding and resolving ${name}: ${seconds} s`);
      };
      this.#bar.removeAttribute("value");
      ticker ??= setInterval(tick, 1000);
      tick();
    };
    fill(this.#step, `Sending ${name}`);
    try {
      const path = `${route}?${new URLSearchParams([["details", "true"], ...query])}`;
      return await jsonOf((await send(path, { body, signal, onSent })).blob);
    } finally {
      clearInterval(ticker);
    }
  }
}

/** The builds that the user has picked for the modules of one file. */
export class PickedBuilds {
  #accepted;
  #asked;
  #latest;

  constructor(byPath = {}) {
    this.#accepted = this.#asked = new Map(Object.entries(byPath));
  }

  query(parameter) {
    return [...this.#asked].map(([path, build]) => [parameter, `${path}=${build}`]);
  }

  accept() {
    this.#accepted = this.#asked;
  }

  /** Undoes a pick that the server has refused, if there is one, and has its row show why. */
  refuse(error) {
    if (this.#asked === this.#accepted) return false;
    [this.#asked, this.#latest.error] = [this.#accepted, error.message];
    return true;
  }

  /** The controls that `identification` takes. `resend` is called after each pick. */
  controls(resend) {
    const latest = this.#latest;
    this.#latest = undefined;
    const choose = (path, _, value) => {
      this.#asked = new Map(this.#accepted);
      if (value) this.#asked.set(path, value);
      else this.#asked.delete(path);
      this.#latest = { path, value };
      resend();
    };
    return { chosen: (path) => this.#accepted.get(path), choose, latest, keepsStated: true };
  }
}
