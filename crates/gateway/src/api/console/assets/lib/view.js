// A keyed virtual DOM. Views are functions of state, and `redraw` renders them again. Strings are always inserted as
// text, never parsed as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
/** These reflect user input, so they are compared with the element instead of with the previous render. */
const LIVE_PROPERTIES = ["value", "checked"];

/** @type {{root: Element, view: View} | undefined} */
let application;
/** @type {WeakMap<Node, VirtualNode>} The virtual node that each DOM node was last rendered from. */
const renderedNodes = new WeakMap();
/** @type {(() => unknown)[]} */
let renderCallbacks = [];
let isRedrawScheduled = false;

/** Emits `beforerender` and `afterrender` around each render. */
export const renderEvents = new EventTarget();

/**
 * Creates a virtual element.
 * @param {string} tag an HTML tag, or an SVG tag inside `svg`
 * @param {string | Attributes} [attributes] a string is the `class` attribute
 * @param {Child[]} children
 * @returns {VirtualNode}
 */
export function h(tag, attributes = {}, ...children) {
  if (typeof attributes === "string") attributes = { class: attributes };
  return { tag, key: attributes.key, attributes, children };
}

/**
 * Calls `build` only if one of `dependencies` differs from the last render of `key`.
 * @param {string | number} key @param {unknown[]} dependencies @param {() => VirtualNode} build
 * @returns {VirtualNode}
 */
export function memoize(key, dependencies, build) {
  return { tag: "", key, attributes: {}, children: [], dependencies, build };
}

/** Renders `view` into `root`, replacing any earlier view. @param {Element} root @param {View} view */
export function mount(root, view) {
  application = { root, view };
  renderNow();
}

/**
 * Schedules a render. Event handlers and resources call this themselves.
 * @param {() => unknown} [callback] runs as part of that render, once the DOM is up to date
 */
export function redraw(callback) {
  if (callback) renderCallbacks.push(callback);
  if (isRedrawScheduled) return;
  isRedrawScheduled = true;
  // A hidden tab gets no animation frames.
  (document.hidden ? setTimeout : requestAnimationFrame)(() => isRedrawScheduled && renderNow());
}

export function renderNow() {
  isRedrawScheduled = false;
  if (!application) return;
  const focusPath = [];
  for (let element = document.activeElement; element; element = element.parentElement) focusPath.push(element);
  renderEvents.dispatchEvent(new Event("beforerender"));
  patchChildren(application.root, [application.view()]);
  restoreFocus(focusPath);
  const callbacks = renderCallbacks;
  renderCallbacks = [];
  for (const callback of callbacks) callback();
  renderEvents.dispatchEvent(new Event("afterrender"));
}

/** Refocuses an element that was moved, or the nearest focusable ancestor of one that was removed.
 * @param {Element[]} focusPath */
function restoreFocus(focusPath) {
  if (document.activeElement !== document.body) return;
  const target = focusPath.find((element, index) => element.isConnected && (!index || element.matches("[tabindex]")));
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

/**
 * A child without a key is identified by its index, in which absent children count, so it survives a sibling's toggle.
 * @param {Child[]} children @param {string} path @param {VirtualNode[]} nodes
 */
function flattenChildren(children, path = "", nodes = []) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) return flattenChildren(child, `${path}${index}.`, nodes);
    if (child === null || child === undefined || typeof child === "boolean" || child === "") return;
    const node = typeof child === "object" ? child : { tag: "#text", attributes: {}, children: [], text: `${child}` };
    nodes.push({ ...node, key: node.key === undefined ? `${path}${index}` : `key:${node.key}` });
  });
  return nodes;
}

/** @param {Element} parent @param {Child[]} children */
function patchChildren(parent, children) {
  const existingNodes = [...parent.childNodes];
  const existingByKey = new Map(existingNodes.map((node) => [renderedNodes.get(node)?.key, node]));
  const nodes = flattenChildren(children).map((next) => {
    const existing = existingByKey.get(next.key);
    existingByKey.delete(next.key);
    return patchNode(parent, existing, next);
  });
  const retainedNodes = new Set(nodes);
  for (const node of existingNodes) if (!retainedNodes.has(node)) node.remove();
  let cursor = parent.firstChild;
  for (const node of nodes) {
    if (node === cursor) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/** @param {Element} parent @param {ChildNode | undefined} existing @param {VirtualNode} next @returns {ChildNode} */
function patchNode(parent, existing, next) {
  let previous = existing && renderedNodes.get(existing);
  const { key, dependencies, build } = next;
  if (build) {
    if (existing && dependencies?.every((value, index) => value === previous?.dependencies?.[index])) return existing;
    next = { ...build(), key, dependencies };
  }
  if (previous?.tag !== next.tag) previous = undefined;
  const node = (previous && existing) ?? createNode(parent, next.tag);
  renderedNodes.set(node, next);
  if (node instanceof HTMLElement || node instanceof SVGElement) patchElement(node, previous, next);
  else if (previous?.text !== next.text) node.nodeValue = next.text ?? "";
  return node;
}

/** @param {Element} parent @param {string} tag */
function createNode(parent, tag) {
  if (tag === "#text") return document.createTextNode("");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG_NAMESPACE;
  return isSvg ? document.createElementNS(SVG_NAMESPACE, tag) : document.createElement(tag);
}

/** @param {HTMLElement | SVGElement} element @param {VirtualNode | undefined} previous @param {VirtualNode} next */
function patchElement(element, previous, { attributes, children }) {
  const previousAttributes = previous?.attributes ?? {};
  for (const name of Object.keys({ ...previousAttributes, ...attributes })) {
    if (previousAttributes[name] !== attributes[name]) setAttribute(element, name, attributes[name]);
  }
  // An element that never has virtual children may be filled by `onrender`.
  if (children.length > 0 || previous?.children.length) patchChildren(element, children);
  for (const name of LIVE_PROPERTIES) {
    const value = attributes[name];
    if (value !== undefined && Reflect.get(element, name) !== value) Reflect.set(element, name, value);
  }
  if (!previous && attributes.onmount) renderCallbacks.push(() => attributes.onmount?.(element));
  if (attributes.onrender) renderCallbacks.push(() => attributes.onrender?.(element));
}

/** @param {HTMLElement | SVGElement} element @param {string} name @param {any} value */
function setAttribute(element, name, value) {
  if (["key", "onmount", "onrender", ...LIVE_PROPERTIES].includes(name)) return;
  if (name.startsWith("on")) return element.addEventListener(name.slice("on".length), dispatchToHandler);
  // The Content Security Policy forbids the `style` attribute, but not the CSSOM.
  if (name === "style") return void (element.style.cssText = value || "");
  if (name.startsWith("aria-") && typeof value === "boolean") value = String(value);
  if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

/** @this {Element} @param {Event} event */
async function dispatchToHandler(event) {
  const handler = renderedNodes.get(this)?.attributes[`on${event.type}`];
  if (!handler) return;
  try {
    const result = handler(event);
    redraw();
    if (result instanceof Promise) await result.finally(() => redraw());
  } catch (error) {
    reportError(error);
  }
}
