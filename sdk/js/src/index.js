// Write a Lectern lexicon in JavaScript.
//
// Describe each kind of resource with `kind`, and make `lexicon({...})` the default export of `lexicon.js`.
// A kind's functions handle one resource and are async: the SDK runs a whole batch together and sends the
// calls that they are waiting on to the host in one go.

export * as access from "./access.js";
export { check, Command, Effect, filePart, ProjectPath, Reply, replyHeader, Request } from "./call.js";
export { between, entryBetween, hole } from "./change.js";
export { kind, lexicon } from "./lexicon.js";
export { Problem } from "./problem.js";
export { paging } from "./rest/description.js";
export { restKind } from "./rest/kind.js";
export { Field, t } from "./schema.js";
export { Subject } from "./subject.js";
export { isKnown, isSensitive, plain, Sensitive, UNKNOWN } from "./value.js";

/** @typedef {import("./call.js").Call} Call */
/** @typedef {import("./change.js").Change} Change */
/** @typedef {import("./change.js").Entry} Entry */
/** @typedef {import("./change.js").Outcome} Outcome */
/** @typedef {import("./value.js").Json} Json */
