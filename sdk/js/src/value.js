// JSON documents with `UNKNOWN` and `Sensitive` standing inside them.

/** What `JSON.parse` gives. In a declaration or a plan, any part may be `UNKNOWN` or `Sensitive`.
 * @typedef {any} Json */

/** A field that keeps its marks, to be passed on into a plan.
 * @template T
 * @typedef {T | Sensitive<T> | typeof UNKNOWN} Input */

/** Stands for a value that is not known until apply. */
export const UNKNOWN = Symbol("known after apply");

/** A value that is never shown or stored.
 * @template T */
export class Sensitive {
  #value;

  /** @param {T} value */
  constructor(value) {
    this.#value = value;
  }

  /** @returns {T} */
  get value() {
    return this.#value;
  }

  /** @returns {string} */
  toString() {
    return "(sensitive)";
  }
}

/** @param {string} parent @param {string | number} key @returns {string} */
export function pointer(parent, key) {
  return `${parent}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;
}

/** @param {Json} document @returns {boolean} */
export function isRecord(document) {
  return typeof document === "object" && document !== null && [Object.prototype, null].includes(Object.getPrototypeOf(document));
}

/** A copy of a list or an object with each part converted; anything else as it is.
 * @param {Json} document @param {(part: Json, key: string | number) => Json} convert @returns {Json} */
export function mapParts(document, convert) {
  if (Array.isArray(document)) return document.map(convert);
  if (!isRecord(document)) return document;
  return Object.fromEntries(Object.entries(document).map(([key, part]) => [key, convert(part, key)]));
}

/** The document without marks: sensitive parts are bare, and unknown ones are null.
 * @param {Json} document @returns {Json} */
export function plain(document) {
  if (document instanceof Sensitive) return plain(document.value);
  return document === UNKNOWN ? null : mapParts(document, plain);
}

/** Pointers to the unknown parts and to the sensitive ones.
 * @param {Json} document @returns {{unknown: string[], sensitive: string[]}} */
export function marks(document) {
  /** @type {{unknown: string[], sensitive: string[]}} */
  const found = { unknown: [], sensitive: [] };
  /** @type {(part: Json, at: string) => void} */
  const visit = (part, at) => {
    if (part === UNKNOWN) found.unknown.push(at);
    if (part instanceof Sensitive) {
      found.sensitive.push(at);
      visit(part.value, at);
    }
    mapParts(part, (inner, key) => visit(inner, pointer(at, key)));
  };
  visit(document, "");
  return found;
}

/** Puts marks into a plain document.
 * @param {Json} document @param {Set<string>} unknown @param {Set<string>} sensitive @param {string} at
 * @returns {Json} */
export function marked(document, unknown, sensitive, at = "") {
  if (unknown.has(at)) return UNKNOWN;
  const copy = mapParts(document, (part, key) => marked(part, unknown, sensitive, pointer(at, key)));
  return sensitive.has(at) ? new Sensitive(copy) : copy;
}

/** Whether no part is `UNKNOWN`.
 * @param {Json} document @returns {boolean} */
export function isKnown(document) {
  return marks(document).unknown.length === 0;
}

/** Whether any part is `Sensitive`.
 * @param {Json} document @returns {boolean} */
export function isSensitive(document) {
  return marks(document).sensitive.length > 0;
}
