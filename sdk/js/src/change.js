// What a plan says about one resource.

import { isKnown, isRecord, mapParts, plain } from "./value.js";

/** @import { Call, Effect } from "./call.js" */
/** @import { Json } from "./value.js" */

/** @typedef {"keep" | "create" | "update" | "replace" | "delete" | "forget" | "adopt" | "move" | "read" | "run"}
 * Action */

/** One changed thing. The host draws the difference between `before` and `after`; null is absence.
 * @typedef {object} Entry
 * @property {string} name
 * @property {Action} action
 * @property {Json} [before]
 * @property {Json} [after]
 * @property {string[]} [replaces] Pointers to the parts of `after` that force a replacement.
 * @property {boolean} [losesData]
 * @property {Record<string, Json>} [details] The host draws `group`, `previous`, `drift` and `note`. */

/** What an apply leaves behind.
 * @typedef {object} Outcome
 * @property {Json} [outputs]
 * @property {Json} [recorded] Handed back as `subject.recorded`, with sensitive parts digested. */

/** @typedef {object} Change
 * @property {Action} action
 * @property {Entry[]} [entries]
 * @property {(Effect | Call)[]} [effects]
 * @property {Outcome} [expected]
 * @property {boolean} [conditional] It depends on what a changing upstream leaves behind, so it may shrink or vanish.
 * @property {string[]} [claims] Real-world names held. The kind's `claims` when left out.
 * @property {string} [fingerprint] A digest of what else decides the desired state, never of live observations.
 * @property {Json} [memo] Carried from `plan` to `apply` within one run; never shown, digested or stored. */

/** @typedef {{hole: string}} Hole */

/** Says that the resource cannot be planned until an upstream applies.
 * @param {string} reason @returns {Hole} */
export function hole(reason) {
  return { hole: reason };
}

/** @param {Json} document @returns {Json} */
function sorted(document) {
  const copy = mapParts(document, sorted);
  return isRecord(copy) ? Object.fromEntries(Object.entries(copy).sort(([a], [b]) => (a < b ? -1 : 1))) : copy;
}

/** A create, update, delete or keep, as the two sides imply.
 * @param {string} name @param {Json} before @param {Json} after @returns {Entry} */
export function entryBetween(name, before = null, after = null) {
  const isSame = isKnown(after) && JSON.stringify(sorted(plain(before))) === JSON.stringify(sorted(plain(after)));
  const action = isSame ? "keep" : before === null ? "create" : after === null ? "delete" : "update";
  return { name, action, before, after };
}

/** A change of one thing. When the two sides agree it is a keep, and the effects are dropped.
 * @param {string} name @param {Json} before @param {Json} after
 * @param {Outcome & {effects?: (Effect | Call)[]}} [more] @returns {Change} */
export function between(name, before, after, { effects = [], ...expected } = {}) {
  const entry = entryBetween(name, before, after);
  const { action } = entry;
  return action === "keep" ? { action, expected } : { action, entries: [entry], effects, expected };
}
