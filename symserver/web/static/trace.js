// One crash text and the builds that the user has picked for it. Has it resolved, and shows that.
import { ask, needsToken } from "./api.js";
import { button, copyButton, el, fill, notice, save, working } from "./dom.js";
import { count, number } from "./format.js";
import { identification } from "./identification.js";
import { frameListing, groupListing, MOST_FRAMES, withoutColours } from "./listing.js";
import { showProfile } from "./profile.js";

const MANY_CRASHES = 5; // a log with so many is first shown in groups

const isPerfText = ({ lines }) => lines.some((line) => line.format === "perf");

export class CrashText {
  #outlet;
  #openPlacement;
  #placement;
  #notices;
  #answer;
  #isGrouped;
  // Each is a list of the API's `ReportChoice`. The server has yet to accept those that are asked.
  #accepted = [];
  #asked = [];
  #toolbar = el("div.toolbar");
  #frames = el("div");

  /** `openPlacement` leads the user to the box for memory maps and the program. */
  constructor(outlet, text, openPlacement) {
    this.text = text;
    this.#outlet = outlet;
    this.#openPlacement = openPlacement;
  }

  /** `placement` has the request's `maps` and `program`. The `notices` go above the result. */
  resolve(placement, notices) {
    [this.#placement, this.#notices, this.#asked] = [placement, notices, this.#accepted];
    this.#outlet.show(working("Resolving…"), async (signal) => {
      await this.#fetch(signal);
      return this.#view();
    });
  }

  async #fetch(signal) {
    const choices = this.#asked;
    const request = { text: this.text, ...this.#placement, modules: this.#modules(), choices };
    this.#answer = await ask(`trace?group=true&max_lines=${MOST_FRAMES}`, request, signal);
    this.#accepted = choices;
  }

  /** perf's text is one report, so a choice holds for all of it. Its addresses are placed by it. */
  #modules() {
    const choices = this.#answer && isPerfText(this.#answer) ? this.#asked : [];
    return Object.fromEntries(choices.map(({ module, build }) => [module, build]));
  }

  #choose(path, { reports }, value) {
    const changed = new Set(reports);
    const others = (choice) =>
      choice.module === path
        ? { ...choice, reports: choice.reports.filter((line) => !changed.has(line)) }
        : choice;
    this.#asked = this.#asked.map(others).filter((choice) => choice.reports.length);
    if (value) this.#asked.push({ module: path, build: value, reports });
    // The list of builds stays where it is, so that the page does not jump under the user's hand.
    fill(this.#toolbar, el("h2", { role: "status" }, "Resolving…"));
    fill(this.#frames, working("Resolving…"));
    this.#outlet.show(null, async (signal) => {
      const latest = { path, report: reports[0], value };
      try {
        await this.#fetch(signal);
      } catch (error) {
        if (signal.aborted || needsToken(error)) throw error;
        [latest.error, this.#asked] = [error.message, this.#accepted];
      }
      return this.#view(latest);
    });
  }

  #view(latest) {
    const { counts, modules, groups } = this.#answer;
    const crashes = isPerfText(this.#answer) ? 0 : groups.reduce((sum, g) => sum + g.count, 0);
    if (!counts.frames && crashes < 2) return [this.#notices, noFrames()];
    const controls = {
      chosen: (path, { reports }) =>
        this.#accepted.find((each) => each.module === path && each.reports.includes(reports[0]))
          ?.build,
      choose: (...choice) => this.#choose(...choice),
      latest,
      showsReports: counts.reports > 1,
    };
    this.#showFrames(crashes);
    return [
      this.#notices,
      this.#toolbar,
      identification(modules, controls),
      counts.unread_lines > 0 &&
        el(
          "p.dim",
          `Left as they are: ${count(counts.unread_lines, "line")} with an address but no frame to resolve.`,
        ),
      this.#frames,
    ];
  }

  #showFrames(crashes) {
    const answer = this.#answer;
    // A log whose frames all have their names already can still be grouped.
    const canSwitch = crashes > 1 && answer.counts.frames > 0;
    const isGrouped = canSwitch ? (this.#isGrouped ?? crashes >= MANY_CRASHES) : crashes > 1;
    const switchTo = (label, wanted) =>
      button(
        label,
        () => {
          this.#isGrouped = wanted;
          this.#showFrames(crashes);
          this.#toolbar.querySelector("[aria-pressed=true]").focus();
        },
        { "aria-pressed": String(isGrouped === wanted) },
      );
    const text = withoutColours(isGrouped ? answer.grouped_text : answer.text);
    fill(
      this.#toolbar,
      el("h2", { role: "status" }, heading(answer, isGrouped && crashes)),
      canSwitch && el("div.switch", switchTo("Groups", true), switchTo("Whole text", false)),
      isPerfText(answer) && button("Flame graph", () => this.#showFlameGraph()),
      copyButton("Copy as text", text),
      button("Save", () => save(new Blob([text]), isGrouped ? "crashes.txt" : "resolved.txt")),
    );
    fill(
      this.#frames,
      isGrouped
        ? groupListing(answer.groups)
        : frameListing(this.text, answer, this.#openPlacement),
    );
  }

  #showFlameGraph() {
    const options = { modules: this.#modules(), maps: this.#placement.maps };
    showProfile(this.#outlet, this.text, "profile", options);
  }
}

function heading({ counts: { frames, resolved, guessed }, groups }, crashes) {
  const parts = [
    crashes && `${number(crashes)} crashes in ${count(groups.length, "group")}`,
    frames && `${number(resolved)} of ${count(frames, "frame")} resolved`,
    guessed && `${number(guessed)} guessed`,
  ];
  return parts.filter(Boolean).join(", ");
}

function noFrames() {
  return notice(
    "warning",
    el(
      "p",
      el("strong", "No frame to resolve in this text. "),
      "A frame needs a module and an offset, as in /srv/app(+0x1295). For a list of addresses, ",
      el("a", { href: "#/builds" }, "find their build"),
      " and use its address box.",
    ),
  );
}
