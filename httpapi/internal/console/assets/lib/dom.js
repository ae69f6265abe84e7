// A small virtual DOM. Views describe the page with h(), and a redraw changes only what
// differs, so it keeps focus, selection and scroll positions. Strings never become markup.

/** @typedef {Record<string, any>} Props Attributes, `on…` handlers, and a `key` among its siblings. */
/** @typedef {Tag | string | number | false | null | undefined | Views} View */
/** @typedef {View[]} Views */
/** @typedef {{node: ChildNode, props: Props}} Mounted */

class Tag {
  /** @param {string} selector @param {Props} props @param {Views} children */
  constructor(selector, props, children) {
    this.selector = selector;
    this.props = props;
    this.children = children;
  }
}

/**
 * Describes an element, as in `h('a.button', {href}, 'Open')`.
 * @param {string} selector A tag name, and any classes that never change.
 * @param {Props | View} [props]
 * @param {...View} children
 * @returns {Tag}
 */
export function h(selector, props, ...children) {
  if (props && Object.getPrototypeOf(props) === Object.prototype) return new Tag(selector, /** @type {Props} */ (props), children);
  return new Tag(selector, {}, [/** @type {View} */ (props), ...children]);
}

/** @type {WeakMap<Element, Map<string, Mounted>>} */
const mounted = new WeakMap();
let draw = () => {};
let due = false;

/** Keeps `root` showing `view`. @param {Element} root @param {() => View} view */
export function mount(root, view) {
  draw = () => {
    const focused = document.activeElement;
    patch(root, [view()]);
    if (focused && !focused.isConnected && document.activeElement === document.body) focusPage();
  };
  redraw();
}

/** Draws the page again, once the running code has finished. Event handlers need not call it. */
export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}

/** Moves the focus to the start of the page's content. */
export function focusPage() {
  document.querySelector('main')?.focus({preventScroll: true});
}

/**
 * Identifies each child by its key or its index, so that leaving one out does not shift the others.
 * @param {Views} views @param {string} path @param {Map<string, Tag | string>} named
 */
function flatten(views, path = '', named = new Map()) {
  views.forEach((view, i) => {
    if (Array.isArray(view)) flatten(view, `${path}${i}.`, named);
    else if (view instanceof Tag) named.set(`${path}${view.props.key ?? i} ${view.selector}`, view);
    else if (view || view === 0) named.set(`${path}${i}`, String(view));
  });
  return named;
}

/** @param {Element} parent @param {Views} views */
function patch(parent, views) {
  const wanted = flatten(views);
  const children = mounted.get(parent) ?? new Map();
  mounted.set(parent, children);
  for (const [name, child] of children) {
    if (wanted.has(name)) continue;
    child.node.remove();
    children.delete(name);
  }
  let next = parent.firstChild;
  for (const [name, view] of wanted) {
    const child = children.get(name) ?? {node: create(view, parent), props: {}};
    children.set(name, child);
    if (view instanceof Tag) update(child, view);
    else setText(child.node, escapeInvisible(view));
    if (child.node === next) next = child.node.nextSibling;
    else parent.insertBefore(child.node, next);
  }
}

/** @param {Tag | string} view @param {Element} parent */
function create(view, parent) {
  if (!(view instanceof Tag)) return document.createTextNode('');
  const [name] = view.selector.split('.');
  return document.createElementNS(name === 'svg' ? 'http://www.w3.org/2000/svg' : parent.namespaceURI, name);
}

/** @param {Mounted} child @param {Tag} view */
function update(child, view) {
  const element = /** @type {HTMLInputElement} */ (child.node);
  const classes = [...view.selector.split('.').slice(1), view.props.class].filter(Boolean).join(' ');
  const old = child.props;
  child.props = {...view.props, key: undefined, class: classes || undefined};
  patch(element, view.children);
  for (const name of Object.keys({...old, ...child.props})) {
    const value = child.props[name];
    if (name.startsWith('on')) {
      if (name in old) continue;
      element.addEventListener(name.slice(2), event => {
        child.props[name]?.(event);
        redraw();
      });
    } else if (name === 'checked') {
      element.checked = value;
    } else if (name === 'value' && element.matches('input, select')) {
      if (element.value !== value) element.value = value;
    } else if (value !== old[name]) {
      setAttribute(element, name, value);
    }
  }
}

/** @param {HTMLElement} element @param {string} name @param {unknown} value */
function setAttribute(element, name, value) {
  if (name.startsWith('--')) element.style.setProperty(name, String(value));
  else if (value === undefined) element.removeAttribute(name);
  else if (typeof value === 'boolean' && !name.startsWith('aria-')) element.toggleAttribute(name, value);
  else element.setAttribute(name, String(value));
}

/** Changes a text, and keeps a selection that begins or ends in it. @param {Text} node @param {string} text */
function setText(node, text) {
  if (node.data === text) return;
  const selection = node.isConnected ? getSelection() : null;
  const {anchorNode, anchorOffset = 0, focusNode, focusOffset = 0} = selection ?? {};
  const length = node.length;
  node.data = text;
  if (!anchorNode || !focusNode || (anchorNode !== node && focusNode !== node)) return;
  /** @param {Node} end @param {number} offset */
  const kept = (end, offset) => end !== node ? offset : offset === length ? text.length : Math.min(offset, text.length);
  selection?.setBaseAndExtent(anchorNode, kept(anchorNode, anchorOffset), focusNode, kept(focusNode, focusOffset));
}

/** Escapes the characters that are invisible, or that reorder their neighbours. @param {string} text */
function escapeInvisible(text) {
  return text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g,
    c => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
