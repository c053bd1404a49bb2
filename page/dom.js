/**
 * Strings become text nodes, so a caller's name can never become markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export function input(selector, within = document) {
  return /** @type {HTMLInputElement} */ (within.querySelector(`input${selector}`));
}

/**
 * Leaves alone what has not changed, so that a refresh takes neither the focus nor a selection from it.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function update(parent, children) {
  children.forEach((child, i) => {
    const old = parent.children[i];
    if (old === undefined) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild?.remove();
}

/**
 * @param {number} share
 * @param {boolean} alarming
 */
export function meter(share, alarming) {
  const fill = element("span", "");
  fill.style.width = `${Math.min(100, share * 100).toFixed(1)}%`;
  return element("span", alarming ? "meter alarming" : "meter", fill);
}
