// wit/lexicon.wit as componentize-js presents it.

import type { Action } from "./change.js";
import type { ProblemKind } from "./problem.js";

export type Tagged<Tag, T> = { tag: Tag; val: T };
export type Result<T> = Tagged<"ok", T> | Tagged<"err", Problem>;
export type Value = { json: string; unknown: string[]; sensitive: string[] };
export type Problem = { kind: ProblemKind; message: string; field?: string; hint?: string };
export type Body = { tag: "empty" } | Tagged<"json", Value> | Tagged<"bytes", Uint8Array>;
export type Pairs = [string, string][];
export type Request = { endpoint: string; method: string; path: string[]; query: Pairs; headers: Pairs; body: Body };
export type Argument =
  | Tagged<"text", string>
  | Tagged<"texts", string[]>
  | Tagged<"flag", boolean>
  | Tagged<"input", Body>
  | Tagged<"project-path", string>;
export type Command = { name: string; slots: [string, Argument][] };
export type Call = Tagged<"http", Request> | Tagged<"process", Command>;
export type Reply = { status: number; headers: Pairs; body: Uint8Array; stderr: Uint8Array };
export type Gap = { at: string; source?: { effect: number; field: string } };
export type Effect = { call: Call; gaps: Gap[]; sensitive: string[]; accept: Int32Array };
export type Entry = {
  name: string;
  action: Action;
  before?: Value;
  after?: Value;
  replaces: string[];
  losesData: boolean;
  details: string;
};
export type Outcome = { recorded?: Value; outputs: Value };
export type Change = {
  action: Action;
  conditional: boolean;
  entries: Entry[];
  effects: Effect[];
  expected: Outcome;
  claims: string[];
  fingerprint: string;
  memo: string;
};
export type Planned = Tagged<"change", Change> | Tagged<"hole", string>;
export type Context = { stack: string; environment: string; lexicon: string; config: string };
export type Inspection = { claims: string[]; sources: string[] };
export type Owned = { kind: string; claim: string; declaration: Value; recorded: Value };
export type File = {
  path: string;
  kind: "file" | "directory" | "symlink";
  mode: number;
  size: bigint;
  sha256?: string;
  linkTarget?: string;
};

export interface Child {
  read(): Uint8Array;
  wait(): Reply;
}

export interface Subject {
  address(): string;
  kind(): string;
  intent(): "converge" | "destroy" | "remove";
  desired(): Value;
  recorded(): Value | undefined;
  options(): string;
  keyedDigest(data: Uint8Array): string;
  readFile(path: string): Uint8Array | undefined;
  walk(path: string, depth: number | undefined, hash: boolean): File[];
  spawn(command: Command): Child;
  start(effect: number): Child;
  note(message: string): void;
  warn(message: string): void;
  wait(milliseconds: number, reason: string): void;
  checkpoint(recorded: Value): void;
  finish(outcome: Result<Outcome>): void;
}

export interface Broker {
  query(calls: [Subject, Call][]): Result<Reply>[];
  perform(effects: [Subject, number][]): Result<Reply>[];
  log(message: string): void;
}

export interface Reconciler {
  describe(): string;
  inspect(context: Context, subjects: Subject[]): Promise<Result<Inspection>[]>;
  plan(context: Context, subjects: Subject[]): Promise<Result<Planned>[]>;
  apply(context: Context, work: [Subject, Change][]): Promise<void>;
  outputs(context: Context, subjects: Subject[]): Promise<Result<Value>[]>;
  discover(context: Context, scope: Subject): Promise<Owned[]>;
  convert(context: Context, scope: Subject, path: string): Promise<string>;
}
