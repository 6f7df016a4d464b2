// A profile, or two that are compared, with the choices that decide what their flame graph shows.
import { button, el, notice, save } from "./dom.js";
import { count } from "./format.js";
import { graphFrame } from "./graph_frame.js";
import { identification } from "./identification.js";
import { isRefusal, PickedBuilds, SendingProgress } from "./sending.js";

const MOST_UNFOLDED_NOTES = 4;
const WEIGHTS = new Map([
  ["samples", "samples"],
  ["period", "events that the samples stand for"],
]);

/** `options.modules` has a build for some paths, and `options.maps` has the memory maps. */
export function showProfile(outlet, body, name, options) {
  new FlameGraph(outlet, [profileOf(body, name, options)]).draw();
}

/** The older file is taken for the base. */
export function compareProfiles(outlet, files) {
  const newestFirst = [...files].reverse().sort((a, b) => b.lastModified - a.lastModified);
  const profiles = newestFirst.map((file) => profileOf(file, file.name));
  new FlameGraph(outlet, profiles).draw();
}

/** It gains the `event` that the user picks, and the `details` that the server gives. */
const profileOf = (body, name, { modules, maps } = {}) => ({
  body,
  name,
  maps,
  builds: new PickedBuilds(modules),
});

class FlameGraph {
  #outlet;
  #profiles; // the new one, and then the base if there is one
  #weight;
  #answer;

  constructor(outlet, profiles) {
    [this.#outlet, this.#profiles] = [outlet, profiles];
  }

  /** `used` is the label of the control that led here, which gets the focus back. */
  draw(used) {
    const progress = new SendingProgress(() => this.#outlet.clear());
    this.#outlet.show(progress.node, async (signal) => {
      try {
        await this.#fetch(progress, signal);
      } catch (error) {
        if (!isRefusal(error, signal)) throw error;
        const [shown, base] = this.#profiles;
        error.message = error.message.replace(/^the body(: its part base)?/, (_, isBase) =>
          isBase ? base.name : shown.name,
        );
        if (!this.#answer && base && error.status === 400)
          error.message += ". Two files are compared as profiles, so drop logs one at a time.";
        if (!this.#answer) throw error;
        // The controls stay, so that the choice which led to the error can be changed.
        if (!this.#profiles.some(({ builds }) => builds.refuse(error)))
          this.#answer = { error: error.message };
      }
      return this.#view(used);
    });
  }

  async #fetch(progress, signal) {
    const [shown, base] = this.#profiles;
    const query = [
      ["format", "svg"],
      ["weight", this.#weight],
      ["event", shown.event],
      // Unless the base has an event of its own, the server would look for the other's in it.
      ["base_event", base?.event ?? (shown.event && base?.details?.event)],
      ...shown.builds.query("module"),
      ...(base?.builds.query("base_module") ?? []),
    ].filter(([, value]) => value);
    const parts = [
      ["profile", shown.body],
      ["maps", shown.maps],
      ["base", base?.body],
      ["base_maps", base?.maps],
    ].filter(([, content]) => content);
    const form = new FormData();
    for (const [part, content] of parts) form.append(part, new Blob([content]));
    const names = this.#profiles.map(({ name }) => name).join(" and ");
    const body = parts.length > 1 ? form : shown.body;
    const answer = await progress.post("profile", query, body, names, signal);
    this.#profiles.forEach((profile, at) => {
      profile.details = at ? answer.base : answer.profile;
      profile.builds.accept();
    });
    const error = answer.no_output && `${shown.name}: ${answer.no_output}`;
    this.#answer = { svg: answer.output, comparison: answer.comparison, error };
  }

  #view(used) {
    const { svg, comparison = [], error } = this.#answer;
    const isCompared = this.#profiles.length > 1;
    const sides = this.#profiles.map((profile, at) =>
      this.#side(profile, isCompared && (at ? "Base" : "New"), used),
    );
    return [
      this.#toolbar(used),
      isCompared ? el("div.sides", sides.reverse()) : sides,
      comparison.length > 0 && el("p.dim", `About the comparison: ${comparison.join("; ")}.`),
      error ? notice("error", el("p", error)) : graphFrame(svg),
    ];
  }

  #toolbar(used) {
    const [shown, base] = this.#profiles;
    const showInstead = (profiles, label) => {
      this.#profiles = profiles;
      this.draw(label);
    };
    const action = (label, onclick) => button(label, onclick, { autofocus: label === used });
    const picker = el("input", {
      type: "file",
      id: "base",
      hidden: true,
      onchange: ({ target: { files } }) =>
        files[0] && showInstead([shown, profileOf(files[0], files[0].name)], "Swap"),
    });
    const { svg } = this.#answer;
    const weights = this.#profiles.map(({ details }) => details?.weight);
    const weigh = (weight) => {
      this.#weight = weight;
      this.draw("Count");
    };
    return el(
      "div.toolbar",
      el("h2", base ? `${shown.name} compared with ${base.name}` : shown.name),
      (this.#weight || weights.every(Boolean)) &&
        choice("Count", "Count", WEIGHTS, this.#weight ?? weights[0], weigh, used),
      base && action("Swap", () => showInstead([base, shown], "Swap")),
      base && action("Stop comparing", () => showInstead([shown], "Compare with…")),
      action("Compare with…", () => picker.click()),
      picker,
      svg && button("Save SVG", () => save(new Blob([svg]), `${shown.name}.svg`)),
    );
  }

  /** What belongs to one of the profiles: its event, its notes and its builds. */
  #side(profile, role, used) {
    const heading = role && el("h3", `${role}: ${profile.name}`);
    if (!profile.details) return el("div.side", heading);
    const { event, events, modules } = profile.details;
    const label = role ? `Event of the ${role.toLowerCase()} profile` : "Event";
    const pick = (picked) => {
      // Two profiles must measure the same thing, so the other follows if it can.
      for (const each of this.#profiles)
        if (each.details?.events.includes(picked)) each.event = picked;
      this.draw(label);
    };
    const options = new Map(events.map((name) => [name, name]));
    return el(
      "div.side",
      el(
        "div.row",
        heading,
        events.length > 1 && choice("Event", label, options, profile.event ?? event, pick, used),
      ),
      notes(profile.details),
      identification(
        modules,
        profile.builds.controls(() => this.draw()),
      ),
    );
  }
}

function choice(caption, label, options, value, pick, used) {
  const select = el(
    "select",
    { "aria-label": label, autofocus: label === used, onchange: () => pick(select.value) },
    [...options].map(([value, text]) => el("option", { value }, text)),
  );
  select.value = value;
  return el("label", caption, select);
}

function notes({ unresolved, notes: remarks }) {
  const items = [
    ...unresolved.map(({ module, count: addresses, reason }) => [
      el("code", module),
      ` has ${count(addresses, "unresolved location")}: ${reason}`,
    ]),
    ...remarks,
  ].map((content) => el("li", content));
  return (
    items.length > 0 &&
    el(
      "details.notice.warning",
      { open: items.length <= MOST_UNFOLDED_NOTES },
      el("summary", "What is unresolved or assumed, and why"),
      el("ul", items),
    )
  );
}
