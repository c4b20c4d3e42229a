// Brings the page up to date in place, so that the focus, the scroll and whatever is open all stay.

/** @param {Node} node */
const identity = (node) => `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;

/**
 * Gives `shown` the children of `wanted`. A child is reused for the next one with its tag and its key.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function patch(shown, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of [...shown.childNodes].reverse()) {
    if (!spare.get(identity(child))?.push(child)) spare.set(identity(child), [child]);
  }
  const children = [...wanted.childNodes].map((child) => updated(spare.get(identity(child))?.pop(), child));
  for (const child of [...spare.values()].flat()) child.remove();
  let place = shown.firstChild;
  for (const child of children) {
    if (child === place) place = child.nextSibling;
    else shown.insertBefore(child, place);
  }
}

/**
 * @param {ChildNode | undefined} shown
 * @param {ChildNode} wanted
 */
function updated(shown, wanted) {
  if (!shown) return wanted;
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return shown;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const value = /** @type {HTMLInputElement} */ (wanted).value;
  patch(shown, wanted);
  const control = shown instanceof HTMLSelectElement || shown instanceof HTMLInputElement ? shown : null;
  if (control && control.value !== value) control.value = value;
  return shown;
}
