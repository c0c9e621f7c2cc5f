//! The sizes beyond which a project is refused. `docs/project-file.md` states them.

/// Bytes in one project file, template or secret.
pub const FILE_BYTES: usize = 16 << 20;
/// Files read for one project or module, through `include`.
pub const FILES: usize = 10_000;
/// Lists and maps inside one another, in a file.
pub const DEPTH: usize = 64;
/// The weight of one file with its aliases written out, or of what one field reads and computes.
pub const WEIGHT: usize = 64 << 20;
/// What a value weighs besides its text.
pub const VALUE_WEIGHT: usize = 32;
/// Lists, maps and named values inside one another, while evaluating.
pub const EVALUATION_DEPTH: usize = 128;
pub const EXPRESSION_BYTES: usize = 4096;
/// Brackets inside one another, in an expression.
pub const EXPRESSION_DEPTH: usize = 16;
/// Operators and filters in one expression, which the expression engine handles recursively.
pub const EXPRESSION_OPERATORS: usize = 100;
/// Steps that one expression may take.
pub const FUEL: u64 = 100_000;
/// Steps that one Jinja template may take.
pub const TEMPLATE_STEPS: usize = 5_000_000;
/// Rounds of password hashes and backtracks of patterns, in one template or expression.
pub const FILTER_ROUNDS: usize = 50_000_000;
/// Statements, expressions, macro calls and includes inside one another.
pub const TEMPLATE_DEPTH: usize = 500;
/// Tokens in one tag, and `elif`s in one file.
pub const TEMPLATE_TOKENS: usize = 2000;
/// Names that one template includes, through all of its files.
pub const TEMPLATE_FILES: usize = 1000;
pub const MODULE_DEPTH: usize = 16;
/// Resources, machines or module instances, after expansion.
pub const INSTANCES: usize = 100_000;
/// Problems reported in one run.
pub const PROBLEMS: usize = 100;
