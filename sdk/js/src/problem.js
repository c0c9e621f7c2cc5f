// Why a resource could not be planned or applied.

/** @typedef {"invalid" | "failed" | "denied" | "moved" | "locked" | "cancelled" | "not-sent" | "outcome-unknown"}
 * ProblemKind */

/** Fails one resource. The kind `invalid` says that the declaration is wrong; from `apply`, it also promises
 * that nothing changed. `field` is a pointer such as `/mode`, which the host underlines in the user's file. */
export class Problem extends Error {
  /** @param {string} message @param {{kind?: ProblemKind, field?: string, hint?: string}} [details] */
  constructor(message, { kind = "failed", field, hint } = {}) {
    super(message);
    this.kind = kind;
    this.field = field;
    this.hint = hint;
  }

  /** Anything else that is thrown becomes a failure that says where the lexicon's own code threw it.
   * @param {unknown} error @returns {Problem} */
  static of(error) {
    if (error instanceof Problem) return error;
    if (!(error instanceof Error)) return new Problem(`the lexicon threw ${String(error)}`);
    const frames = (error.stack ?? "").split("\n").filter((frame) => /:\d+:\d+\)?$/.test(frame));
    const own = frames.find((frame) => !/\bsdk\/(js\/)?src\//.test(frame)) ?? frames[0];
    const place = own?.match(/([^/@( ]+:\d+):\d+\)?$/)?.[1];
    const message = `the lexicon threw ${error.name}${place ? ` at ${place}` : ""}: ${error.message}`;
    return new Problem(message, { hint: "-v shows the stack" });
  }
}
