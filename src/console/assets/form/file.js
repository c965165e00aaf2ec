// The control for a file. It is picked and never typed, since a typed name would be sent as the content.
import { button, el, row } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { isObject, textOf } from "../lib/json.js";

/** A larger file would stall the page, and is far past what a server takes. */
const MAX_FILE_BYTES = 64 * 1024 * 1024;

/**
 * @typedef {object} FileForm
 * @property {(base64: string, file: File) => unknown} make
 * @property {(value: unknown) => boolean} holds
 */

/** @type {FileForm} */
const DESCRIBED = {
  make: (base64, { name, type }) => (type ? { base64, name, type } : { base64, name }),
  holds: (value) => isObject(value) || (typeof value === "string" && value.startsWith("data:")),
};

/** @type {FileForm} */
const BARE = {
  make: (base64) => base64,
  holds: (value) => typeof value === "string" && !/[^\w+/=\r\n-]/.test(value),
};

/**
 * How a value with these variants gives a file, if it is one.
 * @param {import("./schema.js").Variant[]} variants
 */
export function fileFormOf(variants) {
  const [first] = variants;
  const members = Object.keys(first.properties ?? {}).join(" ");
  if (members === "text base64 name type") return DESCRIBED;
  return variants.length === 1 && first.type === "string" && first.contentEncoding === "base64" ? BARE : undefined;
}

/** @param {File} file @returns {Promise<string>} */
function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(textOf(reader.result).split(",")[1] ?? ""));
    reader.addEventListener("error", reject);
    reader.readAsDataURL(file);
  });
}

/** @param {FileForm} form @param {string} name @returns {import("./scalars.js").Control} */
export function fileControl(form, name) {
  /** @type {unknown} */
  let held;
  /** Why a file that was picked cannot be sent. */
  let obstacle = "";
  const input = el("input", { type: "file", "aria-label": `File for ${name}` });
  const status = el("span", { class: "quiet", role: "status" });
  const clear = button("Remove", () => write(undefined), { class: "small", "aria-label": `Remove the file ${name}` });
  const node = row(input, status, clear);

  /** @param {unknown} value @param {string} about @param {string} why */
  const hold = (value, about, why = "") => {
    held = value;
    obstacle = why;
    status.textContent = why || about;
    clear.hidden = value === undefined && !why;
  };
  /** @param {unknown} value */
  const write = (value) => {
    input.value = "";
    if (form.holds(value)) hold(value, `A file of ${bytes(textOf(value).length)} as JSON is given.`);
    else hold(undefined, "");
  };
  input.addEventListener("change", async () => {
    const file = input.files?.[0];
    if (!file) return write(undefined);
    if (file.size > MAX_FILE_BYTES) return hold(undefined, "", `Pick a file of at most ${bytes(MAX_FILE_BYTES)}.`);
    hold(undefined, "", "The file is still being read.");
    const base64 = await base64Of(file).catch(() => undefined);
    if (input.files?.[0] !== file) return;
    if (base64 === undefined) hold(undefined, "", "The file cannot be read. Pick it again.");
    else hold(form.make(base64, file), bytes(file.size));
  });
  write(undefined);
  return {
    node,
    read(faults) {
      if (obstacle) faults.push({ node, message: obstacle });
      return held;
    },
    write,
  };
}
