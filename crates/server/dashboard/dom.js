// Builds elements, and brings the page in line with them. Text is never parsed as HTML.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} classes @param {Child[]} children */
export const span = (classes, ...children) => html("span", { class: classes }, ...children);

/** @param {string} id */
export const byId = (id) => find(id, HTMLElement);

/**
 * @template T
 * @param {string} id @param {new () => T} type
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no #${id}`);
}

/**
 * Changes only what differs, so that focus, selections and transitions outlast a refresh.
 * @param {Element} parent @param {Child[]} children
 */
export function show(parent, ...children) {
  patchChildren(parent, toNodes(children));
}

/** @param {Child[]} children */
const toNodes = (children) =>
  children.flatMap((child) => (child ? [child instanceof Node ? child : new Text(child)] : []));

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) setAttribute(element, name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/** @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content security policy admits styles only through the object model.
  if (name === "style" && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Element} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const present = [...parent.childNodes];
  for (const surplus of present.slice(wanted.length)) surplus.remove();
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) patch(old, node);
    else old.nodeValue = node.nodeValue;
  });
}

/** @param {Element} element @param {Element} wanted */
function patch(element, wanted) {
  for (const name of element.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (element.getAttribute(name) !== value) setAttribute(element, name, value);
  }
  patchChildren(element, [...wanted.childNodes]);
}
