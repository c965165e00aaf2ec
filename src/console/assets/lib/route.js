// The URL's fragment, which names the page: #PAGE/PART/PART?view=NAME.

/** @typedef {{page: string, parts: string[], view: string, query: URLSearchParams}} Route */

/** Undoes percent codes, unless they are broken. @param {string} text */
export function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @returns {Route} */
export function currentRoute() {
  const [path, search] = location.hash.slice(1).split("?");
  const [page, ...parts] = path.split("/").map(decode);
  const query = new URLSearchParams(search);
  return { page, parts, view: query.get("view") ?? "", query };
}

/** @param {string} page @param {string} name @param {string} view */
export function linkTo(page, name, view) {
  const part = name ? `/${encodeURIComponent(name.toWellFormed())}` : "";
  return `#${page}${part}${view ? `?${new URLSearchParams({ view })}` : ""}`;
}
