// Defining kinds, and gathering them into a lexicon with its manifest.

import { hole } from "./change.js";
import { Problem } from "./problem.js";
import { NotKnownYet, t } from "./schema.js";
import { mapParts, marks, UNKNOWN } from "./value.js";

/** @import { Change, Hole, Outcome } from "./change.js" */
/** @import { Fields, Spec } from "./schema.js" */
/** @import { Subject } from "./subject.js" */
/** @import { Json } from "./value.js" */

/** A kind of resource.
 * @template {Fields} F
 * @typedef {object} Kind
 * @property {string} description
 * @property {F} fields What goes under `with:`.
 * @property {Record<string, Json>} [manifest] The rest of its manifest entry, such as `outputs` and `paths`.
 * @property {number} [stateVersion] The version of what it records; 1 by default.
 * @property {(version: number, recorded: Json) => Json} [upgradeRecord] Turns a record of `version` into one of the
 *   next. The SDK takes each step before any other function sees the record.
 * @property {Record<string, Json[]>} [rules] By endpoint, access rules that the kind brings along.
 * @property {(spec: Spec<F>, subject: Subject) => void} [checkDeclaration] Refuses what the schema cannot, without a
 *   live read, by throwing a `Problem` of kind `invalid`. It runs under `lectern validate` and before each `plan`, but
 *   never for a deletion.
 * @property {(spec: Spec<F>, subject: Subject) => string[]} [claims] The real-world names that the resource holds.
 *   Two holders conflict, and a name passed on is a move.
 * @property {(spec: Spec<F>, subject: Subject) => string[]} [sources] Project files and folders that decide the
 *   resource besides those it names, for `--since`.
 * @property {(spec: Spec<F>, subject: Subject) => Promise<Change | Hole>} plan Observes, compares, and spells out
 *   every write.
 * @property {(spec: Spec<F>, subject: Subject, change: Required<Change>) => Promise<Outcome>} [apply] By default,
 *   performs the effects in order and reports what the plan expected.
 * @property {(spec: Spec<F>, subject: Subject) => Promise<Json>} [outputs] Current outputs. By default those of a
 *   plan, provided that it has nothing to change. */

/** A live object that carries this stack's ownership marker.
 * @typedef {{kind: string, claim: string, declaration: Json, recorded: Json}} Owned */

/** @typedef {object} Definition
 * @property {string} name
 * @property {string} version
 * @property {string} description
 * @property {Record<string, Kind<any>>} kinds
 * @property {Record<string, Json>} [access] The access to ask for, as in `wit/manifest.schema.json`.
 * @property {number} [format] Forms, approved reads, and gaps in headers, from headers or over several segments need
 *   format 2, which has an older Lectern ask to be upgraded. It is set for you if the manifest itself needs it.
 * @property {Fields} [config] What goes under `lexicons.NAME.config`.
 * @property {(scope: Subject) => Promise<Owned[]>} [discover] Supports `--prune`: lists what the stack owns, in an
 *   order safe to delete in.
 * @property {[string, (scope: Subject, path: string) => Promise<Json>]} [converts] Supports `lectern import`: what
 *   it converts, and a function from a project path to a conversion. */

/** Gives a kind's functions the types of its fields.
 * @template {Fields} F @param {Kind<F>} definition @returns {Kind<F>} */
export function kind(definition) {
  return definition;
}

/** @param {Definition} definition @returns {Lexicon} */
export function lexicon(definition) {
  return new Lexicon(definition);
}

/** Whether it holds something that a Lectern which reads only the first format does not understand.
 * @param {Json} access @param {Json} kinds @returns {boolean} */
function needsSecondFormat(access, kinds) {
  /** @type {(rule: Json) => boolean} */
  const isNewRule = ({ when, path }) => Boolean(when) || /\*:|.\/$/.test(path);
  return (
    Object.values(access.endpoints ?? {}).some(({ credential, rules }) => credential?.scheme || rules?.some(isNewRule)) ||
    Object.values(kinds).some((kind) => kind.state_version)
  );
}

export class Lexicon {
  /** @param {Definition} definition */
  constructor(definition) {
    this.definition = definition;
  }

  /** @returns {Json} */
  manifest() {
    const { name, version, description, config, discover, converts, format = 1 } = this.definition;
    /** @type {(kind: Kind<Fields>) => Json} */
    const describe = ({ description, fields, stateVersion, manifest }) => ({
      description,
      schema: t.object(fields).schema,
      state_version: stateVersion,
      ...manifest,
    });
    const [kinds, access] = [mapParts(this.definition.kinds, describe), this.#access()];
    return {
      format: Math.max(format, needsSecondFormat(access, kinds) ? 2 : 1),
      name,
      version,
      description,
      kinds,
      access,
      config: config && t.object(config).schema,
      discovers: Boolean(discover),
      converts: converts?.[0],
    };
  }

  /** @returns {Json} */
  #access() {
    const access = JSON.parse(JSON.stringify(this.definition.access ?? {}));
    for (const [kind, { rules = {} }] of Object.entries(this.definition.kinds)) {
      for (const [name, own] of Object.entries(rules)) {
        const endpoint = access.endpoints?.[name];
        if (!endpoint) throw new TypeError(`kind \`${kind}\` uses the endpoint \`${name}\`, which \`access\` lacks`);
        const spelled = [...(endpoint.rules ?? []), ...own].map((rule) => JSON.stringify(rule));
        endpoint.rules = [...new Set(spelled)].map((rule) => JSON.parse(rule));
      }
    }
    return access;
  }

  /** The subject's kind and typed fields. There are none while it waits for a value that it cannot hold as unknown.
   * @param {Subject} subject @returns {[Kind<any>, Json]} */
  #resolve(subject) {
    const kind = this.definition.kinds[subject.kind];
    if (!kind) throw new Problem(`this lexicon has no kind \`${subject.kind}\``, { kind: "invalid" });
    for (let version = subject.options.recorded_version ?? 1; version < (kind.stateVersion ?? 1); version++) {
      if (subject.recorded === null) break;
      if (!kind.upgradeRecord) throw new Problem(`this release of the lexicon cannot read a record of state version ${version}`);
      subject.recorded = kind.upgradeRecord(version, subject.recorded) ?? null;
      // The kind would take the resource for a new one.
      if (subject.recorded === null || subject.recorded instanceof Promise) {
        throw new Problem(`upgradeRecord returned no record for state version ${version}; it cannot be async`);
      }
      subject.options.recorded_version = version + 1;
    }
    try {
      return [kind, t.object(kind.fields).parse(subject.desired)];
    } catch (error) {
      if (error instanceof NotKnownYet) return [kind, undefined];
      throw error;
    }
  }

  /** @param {Subject} subject @returns {{claims: string[], sources: string[]}} */
  inspect(subject) {
    const [kind, spec] = this.#resolve(subject);
    if (spec && subject.options.validating) kind.checkDeclaration?.(spec, subject);
    return { claims: (spec && kind.claims?.(spec, subject)) ?? [], sources: (spec && kind.sources?.(spec, subject)) ?? [] };
  }

  /** @param {Subject} subject @returns {Promise<Change | Hole>} */
  async plan(subject) {
    const [kind, spec] = this.#resolve(subject);
    if (!spec) {
      const fields = marks(subject.desired).unknown.sort().map((at) => `\`${at.slice(1).replaceAll("/", ".")}\``);
      return hole(`not known until an upstream applies: ${fields.join(", ")}`);
    }
    if (!subject.isDeleting) kind.checkDeclaration?.(spec, subject);
    const planned = await kind.plan(spec, subject);
    if (!planned) throw new Problem(`the plan of \`${subject.kind}\` returned neither a change nor a hole`);
    return "hole" in planned ? planned : { ...planned, claims: planned.claims ?? kind.claims?.(spec, subject) };
  }

  /** @param {Subject} subject @param {Required<Change>} change @returns {Promise<Outcome>} */
  async apply(subject, change) {
    const [kind, spec] = this.#resolve(subject);
    if (!spec) throw new Problem("the declaration still holds an unknown value", { kind: "invalid" });
    if (kind.apply) return kind.apply(spec, subject, change);
    await subject.performAll(change);
    return change.expected;
  }

  /** @param {Subject} subject @returns {Promise<Json>} */
  async outputs(subject) {
    const [kind, spec] = this.#resolve(subject);
    if (spec && kind.outputs) return kind.outputs(spec, subject);
    const planned = await this.plan(subject);
    return "action" in planned && planned.action === "keep" ? (planned.expected?.outputs ?? {}) : UNKNOWN;
  }
}
