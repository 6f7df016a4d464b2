// The box for what places run-time addresses: a process's memory maps, or else its program.
import { button, el, notice, VERBATIM } from "./dom.js";

export class PlacementBox {
  #program = el("input", { ...VERBATIM, id: "program", placeholder: "shop" });
  #maps = el("textarea", { ...VERBATIM, id: "maps", rows: 4, wrap: "off" });
  #inUse = el("span.tag.warn", { hidden: true }, "in use");
  #used = {}; // what the latest trace was resolved with
  #resolve;
  node = el(
    "details",
    { oninput: () => this.#set({}) },
    el("summary", "Program or memory maps, for run-time addresses ", this.#inUse),
    el("label", { for: "program" }, "The name or build-id of the program that printed them"),
    this.#program,
    el("label", { for: "maps" }, "Or a copy of that process’s /proc/PID/maps"),
    this.#maps,
  );

  /** `resolve` is called when one of the notices' buttons has changed the box. */
  constructor(resolve) {
    this.#resolve = resolve;
  }

  open() {
    this.node.open = true;
    this.#program.focus();
  }

  clear() {
    this.#set({ program: "", maps: "" });
    this.node.open = false;
  }

  /**
   * Gives the request's `maps` and `program`, and notices that say what is in use. Another trace
   * is of another process, so what was entered for the previous one is not used for it.
   */
  use(isAnotherTrace) {
    const isLeftOver = ([name, value]) => isAnotherTrace && value && value === this.#used[name];
    const leftOver = Object.entries(this.#values()).filter(isLeftOver);
    const putAside = Object.fromEntries(leftOver);
    this.#set(Object.fromEntries(leftOver.map(([name]) => [name, ""])));
    this.#used = this.#values();
    const notices = [
      this.#notice(
        putAside,
        (what) => `Cleared ${what}, which you gave for the previous trace. `,
        ["Use again", putAside],
      ),
      this.#notice(this.#used, (what) => `Run-time addresses are placed with ${what}. `, [
        "Resolve without",
        { program: "", maps: "" },
      ]),
    ];
    return { placement: this.#used, notices };
  }

  #values() {
    return { program: this.#program.value.trim(), maps: this.#maps.value.trim() };
  }

  #set({ program = this.#program.value, maps = this.#maps.value }) {
    // Assigning to a box would move the caret in it, so an unchanged one is left alone.
    if (program !== this.#program.value) this.#program.value = program;
    if (maps !== this.#maps.value) this.#maps.value = maps;
    this.#inUse.hidden = !Object.values(this.#values()).some(Boolean);
  }

  #notice({ program, maps }, sentence, [label, values]) {
    const what = [maps && "the memory maps", program && `the program ${program}`].filter(Boolean);
    const apply = () => {
      this.#set(values);
      this.#resolve();
    };
    return (
      what.length > 0 &&
      notice("info", el("p", sentence(what.join(" and ")), button(label, apply, { class: "link" })))
    );
  }
}
