// Dropped cores and minidumps: asks before it sends them, and groups several by their crash.
import { buildLink, serverUrl } from "./api.js";
import { button, command, copyButton, el, fill, fold, notice, save } from "./dom.js";
import { kindOf, mayBeALog } from "./files.js";
import { baseName, count, crashCount, size } from "./format.js";
import { identification } from "./identification.js";
import { isRefusal, PickedBuilds, SendingProgress } from "./sending.js";
import { threadListing } from "./threads.js";

/** `readAsLog(file)` is offered for a compressed file that the browser cannot look into. */
export function showBacktraces(outlet, files, readAsLog) {
  outlet.show(null, async () => {
    // Each gains the server's `answer`, or else an `error`.
    const dumps = await Promise.all(files.map(dumpOf));
    const toSend = dumps.filter(({ error }) => !error).map(({ file }) => file);
    const isUnsure = files.length === 1 && (await mayBeALog(files[0]));
    const bytes = size(toSend.reduce((sum, file) => sum + file.size, 0));
    const what = toSend.length === 1 ? toSend[0].name : count(toSend.length, "file");
    const onclick = () => new Crashes(outlet, dumps).send();
    return notice(
      "info",
      el("p", el("strong", `Send ${what} (${bytes}) to the server?`)),
      el(
        "p",
        "A core or minidump holds the memory of its process, with any passwords and keys. ",
        "All of it goes to the server, which deletes it as soon as it has answered.",
      ),
      el(
        "div.row.consent",
        el("button.primary", { type: "button", autofocus: true, onclick }, "Send and unwind"),
        isUnsure && button("Read it as a log", () => readAsLog(files[0])),
        button("Cancel", () => outlet.clear()),
      ),
      el("p", "This command gives the same answer and keeps the memory on your machine:"),
      command(`symserver backtrace --server ${serverUrl} --variables CORE`),
    );
  });
}

async function dumpOf(file) {
  const error = await kindOf(file).then(
    (kind) => kind !== "dump" && `${file.name} is not a core or a minidump.`,
    ({ message }) => message,
  );
  return { file, error, builds: new PickedBuilds() };
}

class Crashes {
  #outlet;
  #dumps;

  constructor(outlet, dumps) {
    [this.#outlet, this.#dumps] = [outlet, dumps];
  }

  /** Sends the dumps one by one, or only the one for which a build was picked. */
  send(changed) {
    const progress = new SendingProgress(() => this.#outlet.clear());
    this.#outlet.show(progress.node, async (signal) => {
      const waiting = changed ? [changed] : this.#dumps.filter((d) => !d.answer && !d.error);
      for (const [at, dump] of waiting.entries()) {
        const place = waiting.length > 1 ? ` (${at + 1} of ${waiting.length})` : "";
        await this.#unwind(dump, progress, dump.file.name + place, signal);
      }
      return this.#dumps.length === 1 ? this.#dumpView(this.#dumps[0]) : this.#groups(changed);
    });
  }

  async #unwind(dump, progress, name, signal) {
    const query = [["variables", "true"], ...dump.builds.query("module")];
    try {
      dump.answer = await progress.post("backtrace", query, dump.file, name, signal);
      dump.builds.accept();
    } catch (error) {
      if (!isRefusal(error, signal)) throw error;
      if (dump.builds.refuse(error)) return;
      error.message = `${dump.file.name}: ${error.message.replace(/^the body: /, "")}`;
      if (this.#dumps.length === 1) throw error;
      dump.error = error.message;
    }
  }

  #dumpView(dump) {
    const { answer, file, builds } = dump;
    const { text, modules, warning } = answer.details;
    const process = answer.pid != null && `process ${answer.pid}`;
    const threads = count(answer.threads.length, "thread");
    return [
      textToolbar(cause(answer), text, `${file.name}.txt`),
      el(
        "p.dim",
        [file.name, process, answer.architecture, threads].filter(Boolean).join(" · "),
        answer.command && [" · ", el("code", answer.command)],
      ),
      warning && notice("warning", el("p", `${file.name} ${warning}.`)),
      identification(
        modules,
        builds.controls(() => this.send(dump)),
      ),
      modulesWithoutLines(answer),
      threadListing(answer),
    ];
  }

  #groups(changed) {
    const answered = this.#dumps.filter(({ answer }) => answer);
    const bySignature = new Map();
    for (const dump of answered) {
      const { signature } = dump.answer.details;
      bySignature.set(signature, [...(bySignature.get(signature) ?? []), dump]);
    }
    const groups = [...bySignature.values()].sort((a, b) => b.length - a.length);
    const errors = this.#dumps.filter(({ error }) => error).map(({ error }) => error);
    const heading = `${crashCount(answered.length)} in ${count(groups.length, "group")}`;
    const text = [...groups.map(groupText), ...errors.map((error) => `${error}\n`)].join("\n");
    return [
      groups.length > 0 && textToolbar(heading, text, "crashes.txt"),
      errors.length > 0 &&
        notice(
          "error",
          errors.map((error) => el("p", error)),
        ),
      groups.map((group) => this.#group(group, changed, groups.length === 1)),
    ];
  }

  #group(dumps, changed, isAlone) {
    const first = dumps.includes(changed) ? changed : dumps[0];
    const { signal, details } = first.answer;
    const summary = [
      el("strong", crashCount(dumps.length)),
      signal && [" ", el("span.tag", signal)],
      el("code.signature", details.signature.split(" <- ").join(" ← ")),
      el(
        "span.dim.file-names",
        dumps.map(({ file }) => file.name).join(", "),
      ),
    ];
    return fold("details.dump-group", summary, isAlone || first === changed, () => {
      const shown = el("div", this.#dumpView(first));
      const select = el(
        "select",
        { onchange: () => fill(shown, this.#dumpView(dumps[select.selectedIndex])) },
        dumps.map((dump) => el("option", { selected: dump === first }, dump.file.name)),
      );
      return [dumps.length > 1 && el("label", "Show", select), shown];
    });
  }
}

function cause({ signal, fault_address }) {
  if (!signal) return "No signal is recorded";
  return fault_address ? `${signal} at address ${fault_address}` : signal;
}

/** The page of each such build says which of its files are stored. */
function modulesWithoutLines({ threads }) {
  const results = threads.flatMap((thread) => thread.results);
  const withLines = new Set(results.filter((r) => r.frames[0]?.line).map((r) => r.build_id));
  const lacking = results.filter(
    (r) => r.build_id && r.module !== "[vdso]" && r.reasons?.includes("no_line_info"),
  );
  const names = new Map(lacking.map((r) => [r.build_id, baseName(r.module ?? r.build_id)]));
  const links = [...names]
    .filter(([id]) => !withLines.has(id))
    .map(([id, name], at) => [at > 0 && ", ", buildLink(id, name)]);
  return (
    links.length > 0 &&
    notice("warning", el("p", "These have no lines, and may lack their debug files: ", links))
  );
}

function groupText(dumps) {
  const names = dumps.map(({ file }) => file.name).join(", ");
  const indented = dumps[0].answer.details.text.replace(/^(?=.)/gm, "    ");
  return `${crashCount(dumps.length)}: ${names}\n${indented}`;
}

const textToolbar = (heading, text, name) =>
  el(
    "div.toolbar",
    el("h2", { role: "status" }, heading),
    copyButton("Copy as text", text),
    button("Save", () => save(new Blob([text]), name)),
  );
