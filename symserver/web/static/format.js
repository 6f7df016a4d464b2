// Spells numbers, times and names for people.

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun, plural = `${noun}s`) =>
  `${number(value)} ${value === 1 ? noun : plural}`;

export const crashCount = (value) => count(value, "crash", "crashes");

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 5);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

export const day = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 10);

export const moment = (seconds) =>
  new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const baseName = (path) =>
  path
    .replace(/^upload:/, "")
    .split("/")
    .pop();

export const clipped = (text, longest) =>
  text.length > longest ? `${text.slice(0, longest)}…` : text;

/** Shortens a C++ name by emptying its brackets, the innermost first, until it fits. */
export function shortName(name, longest) {
  let short = name;
  for (let deepest = 3; deepest >= 0 && short.length > longest; deepest--) {
    let depth = 0;
    short = name.replace(
      /operator(?:<=>|<<=?|>>=?|<=?|>=?|->|\(\))|->|[<(]|[>)]|[^<>()o-]+|./gs,
      (part) => {
        if (part === "<" || part === "(")
          return ++depth <= deepest ? part : depth === deepest + 1 ? `${part}…` : "";
        if (part === ">" || part === ")") return --depth <= deepest ? part : "";
        return depth <= deepest ? part : "";
      },
    );
  }
  return clipped(short, longest);
}
