// Typed ways to find elements.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [root]
 * @returns {T[]}
 */
export function all(selector, type, root = document) {
  return [...root.querySelectorAll(selector)].flatMap((element) => (element instanceof type ? [element] : []));
}

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [root]
 * @returns {T | undefined}
 */
export function first(selector, type, root = document) {
  const element = root.querySelector(selector);
  return element instanceof type ? element : undefined;
}

/**
 * The nearest match at or above an event's target.
 * @template {Element} T
 * @param {EventTarget | null} target
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T | undefined}
 */
export function nearest(target, selector, type) {
  const element = target instanceof Element ? target.closest(selector) : null;
  return element instanceof type ? element : undefined;
}

/** The path under which the dashboard is mounted, with no final slash. */
export const prefix = document.documentElement.dataset.prefix ?? "";

/** The sign-in page that leads back to this one. */
export const signInAddress = () => `${prefix}/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`;
