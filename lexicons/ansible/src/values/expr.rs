//! A value of the project that is being written. The constructors fold what is constant.

use lectern_sdk::Json;

use crate::Carried;

pub const NULL: Expr = Expr::Const(Json::Null);
pub const ITEM: Expr = Expr::Name("each.value");
/// `each.value` in a loop over a map, whose items are analysed as pairs of a key and a value.
pub const ENTRY_VALUE: Expr = Expr::Name("each.entry");
/// The field of a result that says whether its task was reached.
pub const IS_REGISTERED: &str = "(registered)";
/// The field of a result that says why the others are lacking.
pub const WHY_UNKNOWN: &str = "(unknown)";
pub const MACHINE_NAME: Expr = Expr::Name("machine.name");

/// A resource, by the file that declares it.
#[derive(Clone, PartialEq)]
pub struct Address {
    pub scope: usize,
    pub id: String,
}

#[derive(Clone, PartialEq)]
pub enum Expr {
    /// A scalar. Null is also Ansible's `omit`.
    Const(Json),
    Map(Vec<(String, Expr)>),
    Op(Op, Vec<Expr>),
    /// One of Lectern's own names.
    Name(&'static str),
    Secret(String),
    /// A position among the bindings.
    Bound(usize),
    /// Without a name, the whole resource.
    Output(Address, &'static str),
    /// A variable that is undefined in some cases only. It is written as null.
    Missing,
    // The rest cannot be written, but a part or a test of them can.
    Undefined(String),
    /// A registered result or a fact, of which only these parts are known.
    Record(String, Vec<(String, Expr)>),
    /// The results of a loop: its list, and the fields of one result, with outputs that name no instance yet.
    Results(Box<Expr>, Vec<(String, Expr)>),
    /// Whether any of these resources changed.
    Changed(Vec<Address>),
    /// `ansible_facts`, or those of the host with this name.
    Facts(Option<Box<Expr>>),
    /// `hostvars`, or its entry for this name.
    HostVars(Option<Box<Expr>>),
}

#[derive(Clone, PartialEq)]
pub enum Op {
    List,
    /// Its parts, joined.
    Text,
    Part,
    /// Of a whole, with a start, a stop and a step.
    Slice,
    /// Of a condition and two values.
    If,
    Not,
    Binary(&'static str),
    Filter(String),
    Test(String),
    Range,
    /// An argument with a name.
    Named(String),
}

impl<T: Into<Json>> From<T> for Expr {
    fn from(value: T) -> Self {
        match value.into() {
            Json::Array(items) => Self::list(items.into_iter().map(Self::from)),
            Json::Object(map) => Self::Map(map.into_iter().map(|(key, part)| (key, part.into())).collect()),
            scalar => Self::Const(scalar),
        }
    }
}

impl Expr {
    pub fn list(items: impl IntoIterator<Item = Expr>) -> Self {
        Self::Op(Op::List, items.into_iter().collect())
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Expr)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, part)| (key.into(), part)).collect())
    }

    /// An undefined operand makes the result undefined.
    pub fn op(op: Op, operands: Vec<Expr>) -> Self {
        operands.iter().find(|it| matches!(it, Self::Undefined(_))).cloned().unwrap_or(Self::Op(op, operands))
    }

    pub fn text(parts: impl IntoIterator<Item = Expr>) -> Self {
        let mut joined = Vec::new();
        let flat = parts.into_iter().flat_map(|it| if let Self::Op(Op::Text, inner) = it { inner } else { vec![it] });
        for part in flat {
            match (joined.last_mut(), part.literal()) {
                (_, Some(text)) if text.is_empty() => {}
                (Some(Self::Const(Json::String(last))), Some(text)) => last.push_str(&text),
                (_, Some(text)) => joined.push(text.into()),
                (_, None) => joined.push(part),
            }
        }
        match &joined[..] {
            [] => "".into(),
            [only @ Self::Const(_)] => only.clone(),
            _ => Self::op(Op::Text, joined),
        }
    }

    /// `pattern` with a part for each `@`.
    pub fn fill<const N: usize>(pattern: &str, parts: [Expr; N]) -> Self {
        let mut parts = parts.into_iter();
        Self::text(pattern.split('@').flat_map(|plain| [Some(plain.into()), parts.next()]).flatten())
    }

    pub fn choose(condition: Expr, then: Expr, otherwise: Expr) -> Self {
        match condition {
            Self::Const(Json::Bool(holds)) => {
                if holds {
                    then
                } else {
                    otherwise
                }
            }
            Self::Undefined(_) => condition,
            _ if then == otherwise => then,
            _ => Self::Op(Op::If, vec![condition, then, otherwise]),
        }
    }

    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Self {
        conditions.into_iter().fold(true.into(), |all, next| all.binary("and", next))
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Const(Json::Bool(holds)) => (!holds).into(),
            Self::Op(Op::Binary("=="), sides) => Self::Op(Op::Binary("!="), sides),
            other => Self::op(Op::Not, vec![other]),
        }
    }

    pub fn binary(self, operator: &'static str, right: impl Into<Expr>) -> Self {
        match (self, operator, right.into()) {
            (Self::Const(Json::Bool(true)), "and", right) | (Self::Const(Json::Bool(false)), "or", right) => right,
            (left @ Self::Const(Json::Bool(_)), "and" | "or", _) => left,
            (Self::Changed(left), "or", Self::Changed(right)) => Self::Changed([left, right].concat()),
            (Self::Const(left), "==", Self::Const(right)) if left.is_string() => (left == right).into(),
            (left @ Self::Changed(_), "==", Self::Const(Json::Bool(true))) => left,
            (left, _, right) => Self::op(Op::Binary(operator), vec![left, right]),
        }
    }

    pub fn filter(self, name: &str, arguments: impl IntoIterator<Item = Expr>) -> Self {
        Self::op(Op::Filter(name.into()), [self].into_iter().chain(arguments).collect())
    }

    pub fn test(self, name: &str) -> Self {
        Self::op(Op::Test(name.into()), vec![self])
    }

    pub fn part(self, key: impl Into<Expr>) -> Self {
        let key = key.into();
        match (&self, key.literal()) {
            (Self::Map(entries), Some(key)) => entry(entries, &key).cloned().unwrap_or(Self::Undefined(key)),
            _ => Self::op(Op::Part, vec![self, key]),
        }
    }

    /// One word of a shell command.
    pub fn quoted(self) -> Self {
        match self.literal() {
            Some(text) => shell_words::quote(&text).into(),
            None => self.filter("quote", []),
        }
    }

    /// Constant text, or a number as text.
    pub fn literal(&self) -> Option<String> {
        match self {
            Self::Const(Json::String(text)) => Some(text.clone()),
            Self::Const(Json::Number(number)) => Some(number.to_string()),
            _ => None,
        }
    }

    /// Whether `test` holds for it or for anything in it. Bindings are not entered.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        test(self)
            || match self {
                Self::Map(entries) => entries.iter().any(|(_, part)| part.any(test)),
                Self::Op(_, operands) => operands.iter().any(|operand| operand.any(test)),
                _ => false,
            }
    }

    pub fn uses_item(&self) -> bool {
        self.any(&mut |it| match it {
            Self::Name(name) => name.starts_with("each."),
            Self::Output(address, _) => address.id.contains("[each."),
            _ => false,
        })
    }

    /// One of [`Expr::Results`].
    pub fn result_of_item(fields: Vec<(String, Expr)>, key: &str, item: Expr) -> Self {
        // The first field is the task's own, and a later one may also read other tasks.
        let mut own = None;
        let mut is_output = |it: &Expr| {
            own = if let Self::Output(address, _) = it { Some(address.clone()) } else { None };
            own.is_some()
        };
        fields.iter().any(|(_, it)| {
            matches!(it, Self::Record(_, inner) if inner.iter().any(|(_, it)| it.any(&mut is_output)))
                || it.any(&mut is_output)
        });
        let fields = fields.into_iter().map(|(name, it)| (name, it.of_instance(own.as_ref(), key)));
        Self::Record("results".into(), fields.chain([("item".into(), item)]).collect())
    }

    /// With each output of `own`, or of any resource, read from the instance that `key` names.
    pub fn of_instance(self, own: Option<&Address>, key: &str) -> Self {
        let each = |entries: Vec<(String, Expr)>| {
            entries.into_iter().map(|(name, it)| (name, it.of_instance(own, key))).collect()
        };
        match self {
            Self::Output(ref address, _) if own.is_some_and(|own| own != address) => self,
            Self::Output(Address { scope, id }, output) => {
                Self::Output(Address { scope, id: format!("{id}[{key}]") }, output)
            }
            Self::Op(op, operands) => Self::Op(op, operands.into_iter().map(|it| it.of_instance(own, key)).collect()),
            Self::Record(name, fields) => Self::Record(name, each(fields)),
            other => other,
        }
    }

    /// The conditions that must all hold for this one to.
    pub fn conjuncts(self) -> Vec<Expr> {
        match self {
            Self::Op(Op::Binary("and"), sides) => sides.into_iter().flat_map(Self::conjuncts).collect(),
            Self::Const(Json::Bool(true)) => Vec::new(),
            other => vec![other],
        }
    }

    pub fn check_writable(&self) -> Carried<()> {
        let mut reason = None;
        self.any(&mut |it| {
            reason = match it {
                Self::Undefined(name) => Some(format!("`{name}` is not defined")),
                Self::Record(name, fields) => {
                    entry(fields, WHY_UNKNOWN).and_then(Self::literal).or_else(|| Some(read_whole(name, fields)))
                }
                Self::Results(..) => Some("the results of a loop can only be looped over, or read by position".into()),
                Self::Changed(_) => {
                    Some("whether a task changed something can only decide whether a command runs".into())
                }
                Self::Facts(_) | Self::HostVars(_) => Some("facts and `hostvars` can be read only by name".into()),
                _ => None,
            };
            reason.is_some()
        });
        reason.map_or(Ok(()), Err)
    }
}

fn read_whole(name: &str, fields: &[(String, Expr)]) -> String {
    let known = fields.iter().filter(|(field, _)| !field.starts_with('(')).map(|(field, _)| format!("`{field}`"));
    let known = Vec::from_iter(known.collect::<std::collections::BTreeSet<_>>()).join(", ");
    format!("`{name}` is read as a whole, which has no counterpart; read one of its fields: {known}")
}

pub fn entry<'a, K: AsRef<str>, V>(entries: &'a [(K, V)], key: &str) -> Option<&'a V> {
    entries.iter().rev().find(|(name, _)| name.as_ref() == key).map(|(_, value)| value)
}
