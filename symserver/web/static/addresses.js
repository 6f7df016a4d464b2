// Reads the address box, by the rules that wire/typed_symbols.py has for the commands and the API.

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
// The kernel prints the function's size after the offset.
const NUMBER = /(0[xX]0*[0-9a-fA-F]{1,16}|\d{1,19})(?:\/\w+)?/.source;
const SYMBOL = new RegExp(`^(.+?)(?:\\s*\\+ ?${NUMBER})?$`, "s");
const OFFSET = new RegExp(`^${NUMBER}$`);
const NAME = /^[^\d\s+#/["'*:=-][^+]*$/;
const SPACED_OPERATOR = /\boperator( {1,3})(?==?(?:\(|<\w|\[abi|\d|,|$))/g;

/** Overwrites with underscores whatever stands in brackets, and the names of operators. */
function outline(text) {
  let [angles, others, opened] = [0, 0, 0];
  const outlined = text.replace(TOKEN, (sign, at) => {
    if (sign.length > 1) return "_".repeat(sign.length);
    const wasInside = angles + others > 0;
    if (!wasInside) opened = at + 1;
    if ("([{".includes(sign)) others += 1;
    else if (")]}".includes(sign)) others = Math.max(others - 1, 0);
    else if (sign === "<" && !others) angles += 1;
    else if (sign === ">" && !others) angles = Math.max(angles - 1, 0);
    return wasInside && angles + others > 0 ? "_" : sign;
  });
  // A bracket that is never closed hides nothing, or it would swallow the entries after it.
  return angles + others > 0 ? outlined.slice(0, opened) + text.slice(opened) : outlined;
}

function spans(text) {
  return [...outline(text).matchAll(ITEM)].map(({ index: start, 0: { length } }) => ({
    item: text.slice(start, start + length),
    start,
    end: start + length,
  }));
}

/** Splits a list at spaces, commas and semicolons, other than those that belong to a name. */
export const splitItems = (text) =>
  spans(text.replace(/[\x1a\ufeff\u200b]/g, " ")).map(({ item }) => item);

/**
 * Gives `{address}`, `{symbol, offset}`, or null if the item is neither. Numbers stay hex strings,
 * since JavaScript's own have only 53 bits.
 */
export function parseItem(item) {
  const text = item.replace(/^["']+|["']+$/g, "");
  const digits = text.match(/^(?:0x)?0*([0-9a-f]{1,16})$/i)?.[1];
  if (digits) return { address: `0x${digits.toLowerCase()}` };
  const [, symbol, offset = 0] = text.match(SYMBOL) ?? [];
  if (!symbol || /^[0-9a-f]+$/i.test(text) || !NAME.test(outline(symbol))) return null;
  return { symbol, offset: `0x${BigInt(offset).toString(16)}` };
}

/**
 * Whether these hex digits could also be a function's name, as `add` and `f1` could. Long ones are
 * not, which spares a kernel's addresses the search among its names.
 */
export const isHexWord = (item) => /^[a-f][0-9a-f]{0,7}$/i.test(item);

/**
 * Splits the list in a link, where each + has arrived as a space. `main+4` and the list `main 4`
 * then look the same, so an item that may be the offset of the name before it also has that `name`
 * and its value as an `offset`.
 */
export function splitLink(query) {
  const text = query.replace(SPACED_OPERATOR, (_, gap) => `operator${"+".repeat(gap.length)}`);
  return spans(text).map(({ item, start }, at, all) => {
    const name = all[at - 1]?.item;
    const number = item.match(OFFSET)?.[1];
    if (!name || !number || text.slice(all[at - 1].end, start) !== " ") return { item };
    const isName = isHexWord(name) || parseItem(name)?.symbol === name;
    return isName ? { item, name, offset: Number(number) } : { item };
  });
}
