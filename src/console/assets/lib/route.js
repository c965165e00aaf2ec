// The URL's fragment, which names the page: #PAGE/PART/PART?view=NAME.

/** @typedef {{page: string, parts: string[], view: string}} Route */

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @returns {Route} */
export function currentRoute() {
  const [path, query] = location.hash.slice(1).split("?");
  const [page, ...parts] = path.split("/").map(decode);
  return { page, parts, view: new URLSearchParams(query).get("view") ?? "" };
}

/** @param {string} page @param {string} name @param {string} view */
export function linkTo(page, name, view) {
  const part = name ? `/${encodeURIComponent(name.toWellFormed())}` : "";
  return `#${page}${part}${view ? `?${new URLSearchParams({ view })}` : ""}`;
}
