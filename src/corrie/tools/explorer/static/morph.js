// Makes a node like a newer one, in place. What stays keeps its focus, its scroll and its selection.

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? (node.id || node.classList?.[0])}`;

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const isInUse = old.matches("select:focus");
  if (isInUse || old.hasAttribute("data-drawn") || old.isEqualNode(fresh)) return;
  morphAttributes(old, fresh);
  morphChildren(old, fresh);
}

function morphAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function morphChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  // Moving a node takes its focus away, so the others move around the one that has it.
  let previous = null;
  for (const [kept, child] of pairs) {
    const node = kept ?? child;
    const next = previous ? previous.nextSibling : old.firstChild;
    if (node !== next && !kept?.contains(document.activeElement)) old.insertBefore(node, next);
    if (kept) morph(kept, child);
    previous = node;
  }
}
