// How to use this server, what it holds, what failed, and what clients ask for in vain.
import { ask, buildLink, Outlet, serverUrl, token } from "./api.js";
import { command, el, notice, section, table, working } from "./dom.js";
import { count, moment, number, size } from "./format.js";

export function statusView() {
  const outlet = new Outlet();
  outlet.show(working("Loading…"), async (signal) => page(await ask("status", undefined, signal)));
  return [el("h1", "Status"), outlet.node];
}

function page(status) {
  return [
    status.is_scanning &&
      notice("info", el("p", "A scan is running. Reload to see what it has found.")),
    status.cache_problem &&
      notice("warning", el("p", `Lookups repeat their work: ${status.cache_problem.message}.`)),
    status.files ? figures(status) : status.repositories.length ? notFetchedYet() : howToFill(),
    status.repositories.length > 0 && repositories(status),
    section(
      "Use it from gdb, eu-addr2line and llvm-symbolizer",
      command(`export DEBUGINFOD_URLS=${serverUrl}`),
      token() &&
        el(
          "p.dim",
          "Also put ",
          el("code", "Authorization: Bearer TOKEN"),
          " in a file, and name that in ",
          el("code", "DEBUGINFOD_HEADERS_FILE"),
          ".",
        ),
    ),
    section("Asked for, and not found", wanted(status)),
    status.failed_count > 0 &&
      section(
        `${count(status.failed_count, "file")} that could not be indexed`,
        table(
          ["File", "Cause"],
          status.failed.map(({ path, error }) => [el("code.path", path), error]),
        ),
        status.failed_count > status.failed.length &&
          el("p.dim", el("code", "symserver status"), " lists them all."),
      ),
    status.set_aside.length > 0 &&
      section(
        "Builds in quarantine, because they kept ending workers",
        table(
          ["Build-id", "Until", "Last cause"],
          status.set_aside.map((build) => [
            build.build_id && buildLink(build.build_id),
            moment(build.until),
            build.cause,
          ]),
        ),
      ),
    el("p.dim", `symserver ${status.version} · `, el("a", { href: "#/metrics" }, "Metrics")),
  ];
}

const notFetchedYet = () =>
  notice("info", el("p", "Nothing is stored yet. Packages are fetched when they are asked for."));

function repositories({ repositories: all, now, refresh_interval: interval }) {
  const row = (repository) => {
    const { name, error, refreshed_at: refreshed, attempted_at, valid_until } = repository;
    const [style, state] = repositoryState(repository, now, interval);
    return [
      el("code.path", name),
      [el(`span.tag.${style}`, state), error && el("div.path", error)],
      [
        refreshed ? el("div", { title: moment(refreshed) }, ago(now - refreshed)) : "Never",
        error && attempted_at && el("div.dim", `Last tried ${ago(now - attempted_at)}`),
        valid_until > now && el("div.dim", `Valid until ${moment(valid_until)}`),
      ],
      [
        el("div.unbroken", count(repository.packages, "package")),
        el("div.dim.unbroken", count(repository.build_ids, "build-id")),
      ],
    ];
  };
  return section(
    "Repositories",
    all.some(({ error }) => error) &&
      notice(
        "warning",
        el(
          "p",
          "While a repository cannot be refreshed, clients that ask for an unknown build are told ",
          "to try again. Remove one that is gone for good from the settings.",
        ),
      ),
    table(["Repository", "State", "Last refresh", "Offers"], all.map(row)),
  );
}

function repositoryState({ error, refreshed_at, valid_until }, now, interval) {
  if (valid_until && valid_until <= now) return ["bad", "expired"];
  if (!refreshed_at) return error ? ["bad", "failing"] : ["warn", "not read yet"];
  // A refresh starts once the interval is over and takes a while, so one late turn is normal.
  const isStale = interval > 0 && now - refreshed_at > 2 * interval;
  if (error) return ["bad", isStale ? "failing, and stale" : "failing"];
  return isStale ? ["warn", "stale"] : ["good", "current"];
}

function ago(seconds) {
  const units = { day: 86400, hour: 3600, minute: 60 };
  const unit = Object.keys(units).find((each) => seconds >= units[each]);
  return unit ? `${count(Math.floor(seconds / units[unit]), unit)} ago` : "just now";
}

function figures({
  builds,
  builds_with_dwarf,
  files,
  size: original,
  stored_size,
  cache_size,
  cache_budget,
  last_scan: scan,
}) {
  const card = (title, figure, text) =>
    el("li", el("h3", title), el("p.figure", figure), el("p", text));
  return el(
    "ul.cards",
    card("Builds", number(builds), `${number(builds_with_dwarf)} with DWARF`),
    card("Stored", size(stored_size), `${count(files, "file")} of ${size(original)}`),
    card(
      "Compression",
      `${(original / stored_size).toFixed(1)} to 1`,
      `${Math.round((100 * stored_size) / original)}% of the original size`,
    ),
    card("Cache", size(cache_size), `Of at most ${size(cache_budget)}`),
    scan
      ? card(
          "Last scan",
          moment(scan.finished_at),
          `Took ${scan.seconds.toFixed(1)} s; ${count(scan.failed, "file")} failed`,
        )
      : card("Last scan", "Never", "Builds came by upload, or were fetched"),
  );
}

function howToFill() {
  return section(
    "This server holds no builds yet",
    el(
      "p",
      "On the server’s machine, with the same ",
      el("code", "--data"),
      " or ",
      el("code", "--config"),
      ", index build trees and deb, rpm, tar or zip files. They are served at once.",
    ),
    command("symserver index ~/build /srv/packages"),
    el("p", "Or make a token there, and upload from anywhere, such as CI:"),
    command("symserver token create ci --scope upload"),
    command(`SYMSERVER_TOKEN=… symserver upload --server ${serverUrl} --sources build/`),
  );
}

function wanted({ wanted: builds, wanted_since: since }) {
  if (!builds.length) return el("p.dim", `Nothing, since this server started on ${moment(since)}.`);
  return [
    el("p.dim", `Builds without a debug file here, by requests since ${moment(since)}.`),
    table(
      ["Build-id", "Requests"],
      builds.map(({ build_id, requests }) => [buildLink(build_id), number(requests)]),
    ),
  ];
}
