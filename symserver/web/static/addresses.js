// Reads the address box, by the rules that wire/typed_symbols.py has for the commands.

const TOKEN =
  /\boperator(?:\(\)|\[\]|->\*?|<=>|<<(?!\w)=?|>>=?|\+\+|--|&&|\|\||[-+*/%^&|~!=<>]=?|,|"" ?| [^(<[+,;]{1,200})|->|[^]/g;
const ITEM = new RegExp(
  [
    /(?:(?:non-virtual|virtual|covariant return) thunk to |thread-local \w+ routine for )?/,
    // Only a template function has its return type before it.
    /(?:(?:(?![\da-f]+ |[\dA-F]{4,} |\d)(?:decltype ?\(_*\)|'\(_*\)|\(_*\)(?: const)?::|[^\s,;+()])+ ){1,6}(?=[^\s,;+]*>\())?/,
    /[^\s,;]+/,
    /(?:(?<=[)\]te]) (?:(?:const|volatile)\b|&|\[_*\]|\(_+\)(?!:))[^\s,;]*)*/,
    /(?: \+ ?\d[^\s,;]*)?/,
  ]
    .map((part) => part.source)
    .join(""),
  "g",
);

/** Overwrites with underscores whatever stands in brackets, and the names of operators. */
function outline(text) {
  let [angles, others] = [0, 0];
  return text.replace(TOKEN, (sign) => {
    if (sign.length > 1) return "_".repeat(sign.length);
    const wasInside = angles + others > 0;
    if ("([{".includes(sign)) others += 1;
    else if (")]}".includes(sign)) others = Math.max(others - 1, 0);
    else if (sign === "<" && !others) angles += 1;
    else if (sign === ">" && !others) angles = Math.max(angles - 1, 0);
    return wasInside && angles + others > 0 ? "_" : sign;
  });
}

/** Splits a list at spaces, commas and semicolons, other than those that belong to a name. */
export function splitItems(text) {
  return [...outline(text).matchAll(ITEM)].map((item) =>
    text.slice(item.index, item.index + item[0].length),
  );
}

/** Numbers stay hex strings, since JavaScript's own have only 53 bits. */
export function address(word) {
  if (/^(0x)?0*[0-9a-f]{1,16}$/i.test(word)) return `0x${word.replace(/^0x/i, "")}`;
  if (/^(0x)?[0-9a-f]+$/i.test(word)) throw new Error(`${word} has more than 64 bits.`);
  const [, symbol, offset] = word.match(/^(.+?)(?: ?\+ ?(0x[0-9a-f]+|\d+)(?:\/\w+)?)?$/is);
  if (/^\d|\+/.test(outline(symbol)))
    throw new Error(
      `${word} is neither a hex address nor a symbol with an offset, like main+0x1c.`,
    );
  return { symbol, offset: `0x${BigInt(offset ?? 0).toString(16)}` };
}
