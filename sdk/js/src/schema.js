// A kind's fields: one description gives the JSON Schema, the types and the parser.

import { isSensitive, mapParts, plain, Sensitive, UNKNOWN } from "./value.js";

/** @import { Input, Json } from "./value.js" */
/** @typedef {Record<string, Field<any>>} Fields */
/** @template {Fields} F
 * @typedef {{[K in keyof F]: F[K] extends Field<infer T> ? T : never}} Spec */

/** A field that is no `input()` holds an unknown value. */
export class NotKnownYet extends Error {}

/** The host has checked a declaration against the schema by the time that it is parsed.
 * @template T */
export class Field {
  /** @param {Record<string, Json>} schema @param {(document: Json) => T} parse @param {boolean} [isRequired] */
  constructor(schema, parse, isRequired = true) {
    this.schema = schema;
    this.parse = parse;
    this.isRequired = isRequired;
  }

  /** @returns {Field<T | undefined>} */
  optional() {
    return new Field(this.schema, (document) => (document === undefined ? undefined : this.parse(document)), false);
  }

  /** @param {T} value @returns {Field<T>} */
  default(value) {
    const schema = { ...this.schema, default: value };
    return new Field(schema, (document) => (document === undefined ? value : this.parse(document)), false);
  }

  /** Keeps the field's marks, to be passed on into a plan. Any other field that is unknown makes a hole.
   * @returns {Field<Input<T>>} */
  input() {
    /** @type {(document: Json) => Input<T>} */
    const parse = (document) => {
      try {
        const value = this.parse(document);
        return isSensitive(document) ? new Sensitive(value) : value;
      } catch (error) {
        if (error instanceof NotKnownYet) return UNKNOWN;
        throw error;
      }
    };
    return new Field(this.schema, parse, this.isRequired);
  }

  /** Adds JSON Schema keywords, such as `pattern`.
   * @param {Record<string, Json>} keywords @returns {Field<T>} */
  with(keywords) {
    return new Field({ ...this.schema, ...keywords }, this.parse, this.isRequired);
  }
}

/** Takes the mark off a value. Its parts stay marked, for the sake of any `input()` further down.
 * @param {Json} document @returns {Json} */
function opened(document) {
  if (document === UNKNOWN) throw new NotKnownYet();
  return document instanceof Sensitive ? mapParts(opened(document.value), (part) => new Sensitive(part)) : document;
}

/** @param {Record<string, Json>} schema @returns {Field<any>} */
function scalar(schema) {
  return new Field(schema, (document) => plain(opened(document)));
}

/** Each takes a description last. */
export const t = {
  /** @type {(description?: string) => Field<string>} */
  string: (description) => scalar({ type: "string", description }),
  /** @type {(description?: string) => Field<number>} */
  integer: (description) => scalar({ type: "integer", description }),
  /** @type {(description?: string) => Field<number>} */
  number: (description) => scalar({ type: "number", description }),
  /** @type {(description?: string) => Field<boolean>} */
  boolean: (description) => scalar({ type: "boolean", description }),
  /** @type {<const T extends string>(choices: T[], description?: string) => Field<T>} */
  oneOf: (choices, description) => scalar({ enum: choices, description }),
  /** Any JSON, with its marks.
   * @type {(description?: string) => Field<Json>} */
  json: (description) => new Field({ description }, (document) => document),
  /** @type {<T>(item: Field<T>, description?: string) => Field<T[]>} */
  list: (item, description) =>
    new Field({ type: "array", items: item.schema, description }, (list) => mapParts(opened(list), item.parse)),
  /** @type {<T>(item: Field<T>, description?: string) => Field<Record<string, T>>} */
  map: (item, description) =>
    new Field({ type: "object", additionalProperties: item.schema, description }, (map) => mapParts(opened(map), item.parse)),
  /** @type {<F extends Fields>(fields: F, description?: string) => Field<Spec<F>>} */
  object: (fields, description) => {
    const properties = mapParts(fields, (field) => field.schema);
    const required = Object.keys(fields).filter((key) => fields[key]?.isRequired);
    return new Field({ type: "object", properties, required, additionalProperties: false, description }, (document) => {
      const given = new Map(Object.entries(opened(document)));
      return mapParts(fields, (field, key) => field.parse(given.get(String(key))));
    });
  },
};
