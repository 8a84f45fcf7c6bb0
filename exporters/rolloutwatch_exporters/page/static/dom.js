// Views describe elements, and `render` changes only what differs, so a live update keeps focus, selection and scroll.
// A string is always a text node, so users' text cannot become markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "selected", "spec"]);
const described = new WeakMap();

/** `selector` is a tag with optional classes, such as "td.number". */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const all = { ...attributes, class: [...classes, attributes?.class].filter(Boolean).join(" ") || null };
  return { tag, attributes: all, children: flatten(children) };
}

export function render(parent, ...children) {
  patchChildren(parent, flatten(children));
}

function flatten(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false && child !== "")
    .map((child) => (typeof child === "object" ? child : String(child)));
}

function identity(child) {
  return typeof child === "string"
    ? ""
    : `${child.tag} ${child.attributes.key ?? child.attributes.class?.split(" ")[0]}`;
}

function patchChildren(parent, children) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    const name = identity(described.get(node));
    if (!spare.has(name)) spare.set(name, []);
    spare.get(name).push(node);
  }
  const nodes = children.map((child) => spare.get(identity(child))?.shift() ?? create(parent, child));
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    patch(node, children[index]);
  });
}

function create(parent, child) {
  if (typeof child === "string") return document.createTextNode("");
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function patch(node, child) {
  const before = described.get(node);
  described.set(node, child);
  if (typeof child === "string") {
    if (child !== before) node.data = child;
    return;
  }
  if (!node.drawsItself) patchChildren(node, child.children);
  for (const name of Object.keys({ ...before?.attributes, ...child.attributes })) {
    const value = child.attributes[name];
    if (name !== "key" && value !== before?.attributes[name]) assign(node, name, value);
  }
}

function assign(node, name, value) {
  if (name.startsWith("on") || PROPERTIES.has(name)) node[name] = value ?? null;
  else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
  else if (value === null || value === undefined || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
