// Builds elements and formats figures. Data only ever becomes a text node, never markup.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Array<Leaf | Leaf[]>} Child */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {E}
 */
export function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children.flat(2)) {
    if (child || child === 0) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/**
 * @param {string} selector A tag with its classes, as in `p.note`.
 * @param {Child[]} children
 */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes.length ? { class: classes.join(" ") } : {}, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {string} view
 * @param {Child[]} children
 */
export function link(view, ...children) {
  return fill(document.createElement("a"), { href: `#${view}` }, children);
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function section(title, ...children) {
  return keyed(title, el("section", el("h2", title), ...children));
}

/**
 * Names an element, so that an update finds it again wherever it has moved to.
 * @param {string} key
 * @param {HTMLElement} element
 */
export const keyed = (key, element) => fill(element, { "data-key": key }, []);

/**
 * @param {Child} summary
 * @param {Child[]} children
 */
export const folded = (summary, ...children) => el("details", el("summary", summary), ...children);

/** @param {{words: string, command: string | null}} given */
export const advice = ({ words, command }) => el("div.advice", el("p", words), command && el("pre", command));

/**
 * @param {string[]} heads One that starts with `#` is that of a column of figures.
 * @param {Child[][]} rows
 * @param {string[]} keys One for each row, if rows may come or go.
 */
export function table(heads, rows, keys = []) {
  /** @type {(tag: string, cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => el("tr", cells.map((cell, at) => el(heads[at].startsWith("#") ? `${tag}.figure` : tag, cell)));
  const head = row("th", heads.map((name) => name.replace("#", "")));
  return el("div.scrolls", el("table", el("thead", head), el("tbody", rows.map((cells, at) => keyed(keys[at] ?? "", row("td", cells))))));
}

/** @param {Array<[string, Child]>} pairs Those without a value are left out. */
export function facts(pairs) {
  return el("dl", pairs.filter(([, value]) => value).map(([name, value]) => [el("dt", name), el("dd", value)]));
}

/** @param {string} verdict */
export function badge(verdict) {
  const tone = /^(better|helped|helpful|kept)/.test(verdict) ? ".good" : /^(worse|hurt|harmful)/.test(verdict) ? ".bad" : "";
  return el(`span.badge${tone}`, verdict);
}

/** @param {string} text A unified diff. */
export function diff(text) {
  /** @param {string} line */
  const kind = (line) => (/^(@@|--- |\+\+\+ |\\)/.test(line) ? ".hunk" : line[0] === "+" ? ".added" : line[0] === "-" ? ".removed" : "");
  return el("pre.diff", text.trimEnd().split("\n").map((line) => el(`span${kind(line)}`, `${line}\n`)));
}

/** @param {number | null | undefined} value */
export const points = (value) => (typeof value === "number" ? value.toFixed(1) : "–");

/** @param {number | null | undefined} fraction */
export const percent = (fraction) => (typeof fraction === "number" ? points(100 * fraction) : "–");

/** @param {number} value */
export const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;

/** @param {number} value */
export const whole = (value) => value.toLocaleString("en");

/** @param {number} usd */
export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;

/** @typedef {{calls: number, tokens: {input: number, output: number}, known_usd: number, unpriced_calls: number}} Spend */

/** @param {Spend} spend */
export const tokens = (spend) => spend.tokens.input + spend.tokens.output;

/** @param {Spend} spend An unknown cost never reads as zero. */
export function cost(spend) {
  if (spend.unpriced_calls === 0) return dollars(spend.known_usd);
  return spend.unpriced_calls === spend.calls ? "unknown" : `at least ${dollars(spend.known_usd)}`;
}

/** @param {Spend} spend */
export const spent = (spend) => `${whole(tokens(spend))} tokens, ${cost(spend).replace("unknown", "cost unknown")}`;
