// Asks the server. Paths are relative, so the pages also work under a proxy's prefix.
import { button, el, form, notice, refill, submit } from "./dom.js";

const TOKEN = "symserver-token";
const forgetButton = document.getElementById("forget-token");

export const serverUrl = new URL(".", location.href).href.replace(/\/$/, "");
export const token = () => sessionStorage.getItem(TOKEN);

forgetButton.hidden = !token();
forgetButton.addEventListener("click", () => {
  sessionStorage.removeItem(TOKEN);
  location.reload();
});

export class ApiError extends Error {
  /** `status` is 0 if symserver itself gave no answer. `body` is the JSON of its answer. */
  constructor(status, message, body = {}) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

/** Whether the server wants a token, or has refused the one that it got. */
export const needsToken = ({ status }) => status === 401 || status === 403;

/** A Go build-id has slashes, so a URL carries the hex of its characters instead. */
export function buildPath(id) {
  const hex = [...id].map((character) => character.charCodeAt(0).toString(16)).join("");
  return `buildid/${id.includes("/") ? hex : encodeURIComponent(id)}`;
}

export const buildLink = (id, text = id) =>
  el("a.id", { href: `#/build/${encodeURIComponent(id)}` }, text);

/** Resolves to `{blob, hint}`. It uses XMLHttpRequest, since fetch reports no upload progress. */
export async function send(path, { body, headers = {}, signal, onSent, onReceived } = {}) {
  signal?.throwIfAborted();
  const request = new XMLHttpRequest();
  request.open(body === undefined ? "GET" : "POST", path);
  request.responseType = "blob";
  // The browser must check its copy with the server, where a better file may have replaced it.
  request.setRequestHeader("Cache-Control", "max-age=0");
  if (token()) request.setRequestHeader("Authorization", `Bearer ${token()}`);
  for (const header of Object.entries(headers)) request.setRequestHeader(...header);
  request.upload.onprogress = onSent;
  request.onprogress = onReceived;
  await new Promise((resolve, reject) => {
    request.onload = resolve;
    request.onerror = () => reject(new ApiError(0, "The server could not be reached, or hung up."));
    request.onabort = () => reject(signal?.reason ?? new ApiError(0, "The request was stopped."));
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
  if (![200, 206].includes(request.status)) throw await errorOf(request);
  // No route that the pages ask answers with HTML.
  if (request.response.type.includes("html")) throw foreignAnswer(request.status);
  const hint = decodeURIComponent(request.getResponseHeader("X-Symserver-Hint") ?? "");
  return { blob: request.response, hint };
}

async function errorOf({ status, response }) {
  const text = (await response?.text()) ?? "";
  // The debuginfod routes report a missing file in plain text, and all other errors are JSON.
  if (status === 404 && text === "not found\n")
    return new ApiError(404, "This file is not stored.");
  const body = parsed(text);
  if (!body?.error?.message) return foreignAnswer(status);
  return new ApiError(status, body.error.message, body);
}

/** The status is only quoted, since a proxy's 404 or 401 says nothing about builds or tokens. */
function foreignAnswer(status) {
  const cause =
    status === 413
      ? "The request is larger than it allows."
      : status >= 500
        ? "The server behind it may be down or too slow."
        : "If it wants you to sign in, reload this page.";
  return new ApiError(0, `A proxy answered in place of symserver, with status ${status}. ${cause}`);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Reads the `blob` of an answer that should be JSON. */
export async function jsonOf(blob) {
  const value = parsed(await blob.text());
  if (value === null) throw foreignAnswer(200);
  return value;
}

/** Fetches JSON: by GET, or by POST if there is a `value` to send. */
export async function ask(path, value, signal) {
  const headers = { Accept: "application/json" };
  if (value) headers["Content-Type"] = "application/json";
  const { blob } = await send(path, { body: value && JSON.stringify(value), headers, signal });
  return jsonOf(blob);
}

/** A part of the page that shows the outcome of its latest piece of work, or else why it failed. */
export class Outlet {
  node = el("div.outlet");
  #running = new AbortController();

  /**
   * Shows what `work(signal)` returns. Until then it shows `meanwhile`, or else the old content,
   * dimmed and with a sign of work.
   */
  async show(meanwhile, work) {
    this.#running.abort();
    const { signal } = (this.#running = new AbortController());
    if (meanwhile) this.#fill(meanwhile);
    else if (!this.node.ariaBusy) {
      this.node.ariaBusy = "true";
      this.node.append(el("p.working.floating", "Working…"));
    }
    const content = await work(signal).catch((e) => problem(e, () => this.show(meanwhile, work)));
    if (!signal.aborted) this.#fill(content);
  }

  clear() {
    this.#running.abort();
    this.#fill();
  }

  #fill(content) {
    this.node.ariaBusy = null;
    refill(this.node, content);
  }
}

function problem(error, retry) {
  if (needsToken(error)) return tokenForm(error, retry);
  const mayPass = error.status === 0 || error.status >= 500;
  return notice("error", el("p", error.message), mayPass && button("Try again", retry));
}

function tokenForm(error, retry) {
  const attributes = { type: "password", required: true, autofocus: true, pattern: "\\s*\\w+\\s*" };
  const input = el("input", { ...attributes, "aria-label": "Token", placeholder: "sym_…" });
  const use = () => {
    sessionStorage.setItem(TOKEN, input.value.trim());
    input.value = "";
    forgetButton.hidden = false;
    retry();
  };
  return notice(
    token() ? "error" : "info",
    el("p", el("strong", token() ? `Refused: ${error.message}.` : "This server needs a token.")),
    el(
      "p",
      "Its operator makes one with ",
      el("code", "symserver token create NAME --scope read"),
      ". It is kept in this tab only.",
    ),
    form("form.row", use, input, submit("Use token")),
  );
}
