// What an author says about one collection of an API, and what follows from that alone.

/** @import { Json } from "../value.js" */

export const PLACEHOLDER = /\{([^{}/]+)\}/g;

/** @param {string} template @returns {string[]} */
export function placeholders(template) {
  return [...template.matchAll(PLACEHOLDER)].map((found) => found[1] ?? "");
}

/** The field that a dotted place lies in.
 * @param {string} place @returns {string} */
export function top(place) {
  return place.split(".")[0] ?? "";
}

/** @typedef {{style: "link" | "page" | "offset" | "cursor", parameter: string, field: string, first: number}} Paging */

/** How to ask for the rest of a list. */
export const paging = {
  /** Takes the query of the next page's URL from this field of the reply, or else from the `Link` header.
   * @type {(field?: string) => Paging} */
  links: (field = "") => ({ style: "link", parameter: "", field, first: 0 }),
  /** Counts pages in a query parameter, until one is empty.
   * @type {(parameter: string, first?: number) => Paging} */
  pages: (parameter, first = 1) => ({ style: "page", parameter, field: "", first }),
  /** Counts items in a query parameter, until a page is empty.
   * @type {(parameter: string) => Paging} */
  offsets: (parameter) => ({ style: "offset", parameter, field: "", first: 0 }),
  /** Passes a field of each reply as a query parameter, until it is empty.
   * @type {(parameter: string, field: string) => Paging} */
  cursors: (parameter, field) => ({ style: "cursor", parameter, field, first: 0 }),
};

/** Waits after a write until `field` holds one of `ready`, and after a deletion until the object is gone.
 * @typedef {{field: string, ready: Json[], failed?: Json[], milliseconds?: number}} Polling */

/** One collection. In a path, `{field}` is a declared field and `{id}` is the id that the server makes.
 * `key`, `writeOnly` and every place in a reply may be nested, as in `config.url`.
 * @typedef {object} Rest
 * @property {string} collection The path that lists the objects.
 * @property {string | string[]} key The declared field, or fields, that tell an object from the others there.
 * @property {string} [item] The path of one object; by default the collection's with `/{id}`.
 * @property {string} [id] Where a reply holds the server's id; `id` by default if `item` needs one.
 * @property {string} [endpoint] By default `api`.
 * @property {string} [create] `POST` to the collection, `PUT` to the item, or a method and a path.
 * @property {string | null} [update] The method that changes an item; by default `PATCH`. With null, every change is
 *   a replacement.
 * @property {boolean} [whole] An update resets what it leaves out, so undeclared fields are sent as they are. `PUT`
 *   implies it.
 * @property {string[]} [readOnly] Fields of a reply that a whole update must not send back.
 * @property {string} [probe] A path that answers whenever the endpoint's URL is right. It is read before a 404 is believed.
 * @property {boolean} [get] Whether an item can be read alone. If not, it is looked up in the list.
 * @property {string[]} [writeOnly] Fields that replies leave out. They are compared with a digest of what was last sent.
 * @property {string[]} [replaceOnly] Fields that only a new object can have another value for.
 * @property {string[]} [unordered] Lists whose order the server does not keep.
 * @property {Record<string, (value: Json) => Json>} [normalise] By field, a function that both sides pass through
 *   before they are compared.
 * @property {Record<string, string>} [readAs] By field, where a reply holds it, if not under the same name.
 * @property {Record<string, Json>} [unset] By field, what to send once it is no longer declared. Any other field keeps
 *   its value.
 * @property {Record<string, string>} [outputs] Fields of the reply to give as outputs, besides the id and the key, each
 *   with its meaning.
 * @property {Record<string, string>} [query] The query of a list request.
 * @property {string} [items] Where a list reply holds the list.
 * @property {string} [unwrap] Where any other reply holds the object.
 * @property {string} [wrap] The name that a request's body holds the object under.
 * @property {Paging} [paging]
 * @property {Polling | null} [polling]
 * @property {boolean} [losesData] Whether a deletion or a replacement needs `--allow-data-loss`; by default it does. */

/** @type {Required<Rest>} */
const DEFAULTS = {
  ...{ collection: "", key: [], item: "", id: "", endpoint: "api", create: "POST", update: "PATCH", whole: false },
  ...{ get: true, writeOnly: [], replaceOnly: [], unordered: [], normalise: {}, readAs: {}, unset: {}, outputs: {} },
  ...{ readOnly: [], probe: "" },
  ...{ query: {}, items: "", unwrap: "", wrap: "", paging: paging.links(), polling: null, losesData: true },
};

/** A description together with its kind's schema. Throws a `TypeError` if the two do not fit. */
export class Shape {
  /** @param {Rest} description @param {Json} schema */
  constructor(description, schema) {
    const stray = Object.keys(description).find((option) => !Object.hasOwn(DEFAULTS, option));
    if (stray) throw new TypeError(`a REST kind has no option \`${stray}\``);
    const rest = (this.rest = { ...DEFAULTS, ...description });
    /** @type {Record<string, Json>} */
    this.properties = schema.properties;
    this.keys = [rest.key].flat();
    this.item = rest.item || rest.collection + (rest.collection.endsWith("/") ? "{id}/" : "/{id}");
    this.byId = placeholders(this.item).includes("id") && !this.keys.includes("id");
    this.id = rest.id || (this.byId ? "id" : "");
    this.lists = this.byId || !rest.get;
    const [method = "", path] = rest.create.split(" ");
    this.createMethod = method;
    this.createPath = path ?? (method === "PUT" ? this.item : rest.collection);
    this.whole = rest.whole || rest.update === "PUT";
    /** Fields that say where an object is, and are no part of it. */
    this.scope = placeholders(rest.collection + this.createPath);
    const inItem = placeholders(this.item).filter((name) => !(this.byId && name === "id"));
    this.pathFields = [...new Set([...this.scope, ...inItem])].sort();
    this.bodyFields = Object.keys(this.properties).sort().filter((name) => !this.scope.includes(name));
    this.#check();
  }

  #check() {
    const { collection, writeOnly, replaceOnly, unordered, normalise, readAs, unset, probe } = this.rest;
    for (const path of [collection, this.item, this.createPath, probe || this.item]) {
      if (!/^(\/[^/?]+)+\/?$/.test(path)) {
        throw new TypeError(`the path \`${path}\` must start with \`/\`, and have no empty segment and no query`);
      }
    }
    if (probe.includes("{")) throw new TypeError(`the probe \`${probe}\` cannot hold a field`);
    const nested = [...this.keys, ...writeOnly].map(top);
    const named = [...this.pathFields, ...nested, ...replaceOnly, ...unordered, ...[normalise, readAs, unset].flatMap(Object.keys)];
    const stray = named.find((name) => !Object.hasOwn(this.properties, name));
    if (stray !== undefined) throw new TypeError(`the description of \`${collection}\` names \`${stray}\`, which is no field`);
    if (this.keys.length === 0 || this.keys.some((key) => writeOnly.includes(key))) {
      throw new TypeError(`\`${collection}\` needs a key that replies show`);
    }
    if (!this.byId && !this.keys.every((key) => this.pathFields.includes(key))) {
      throw new TypeError(`the path \`${this.item}\` must hold \`{id}\` or the key`);
    }
  }

  /** @param {string} name @returns {boolean} */
  replaces(name) {
    return !this.rest.update || this.rest.replaceOnly.includes(name) || this.pathFields.includes(name);
  }

  /** Whether a whole update sends back this field of a reply, which the kind lacks.
   * @param {string} name @returns {boolean} */
  carries(name) {
    const { polling, readAs, readOnly } = this.rest;
    const places = [this.id, polling?.field ?? "", ...Object.values(readAs), ...readOnly];
    return !Object.hasOwn(this.properties, name) && !places.map(top).includes(name);
  }

  /** Whether the user chooses the field's keys, so that one too many is a difference.
   * @param {string} name @returns {boolean} */
  isMap(name) {
    /** @type {Json[]} */
    const options = this.properties[name].anyOf ?? [this.properties[name]];
    return options.some((option) => option.additionalProperties && !option.properties);
  }

  /** @returns {Record<string, string>} */
  outputs() {
    const keys = this.keys.filter((key) => !key.includes(".")).map((key) => [key, `Its \`${key}\`.`]);
    return { ...(this.id && { id: "The id that the server gave it." }), ...Object.fromEntries(keys), ...this.rest.outputs };
  }

  /** Exactly the requests that the kind makes.
   * @returns {Json[]} */
  rules() {
    /** @type {(access: string, method: string, path: string) => Json} */
    const rule = (access, method, path) => {
      const segments = path.split("/").map((segment) => (placeholders(segment).length > 0 ? "*" : segment));
      return { access, methods: [method], path: segments.join("/") };
    };
    const { collection, get, update, losesData, probe } = this.rest;
    return [
      ...(this.lists ? [rule("read", "GET", collection)] : []),
      ...(get ? [rule("read", "GET", this.item)] : []),
      ...(probe ? [rule("read", "GET", probe)] : []),
      rule("write", this.createMethod, this.createPath),
      ...(update ? [rule("write", update, this.item)] : []),
      { ...rule("write", "DELETE", this.item), ...(losesData && { loses_data: true }) },
    ];
  }
}
