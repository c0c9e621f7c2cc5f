//! Divides a stream into the keys, values and syntax of its JSON documents, and its other lines.
//!
//! A parser would need the whole reply, and would not give back its bytes. Wherever this is in doubt, it sees text.

/// A longer string is taken for text, so that what is held stays bounded.
const LONGEST_STRING: usize = 16 << 20;
const LONGEST_SCALAR: usize = 1 << 10;
const DEEPEST: usize = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fragment {
    /// Punctuation, white space, `true`, `false` and `null`.
    Syntax,
    /// With its quotes, like `String`.
    Key,
    String,
    Number,
    /// Some of a line, up to its line feed at most.
    Text,
}

#[derive(Clone, Copy, Default)]
enum SplitState {
    #[default]
    BetweenTokens,
    InString,
    AfterBackslash,
    InScalar,
    InText,
}

#[derive(Default)]
pub struct Splitter {
    state: SplitState,
    /// The opening brackets of the objects and arrays around this place.
    open: Vec<u8>,
    expects_key: bool,
    /// The string or scalar so far.
    token: Vec<u8>,
}

impl Splitter {
    /// Passes on every byte once, in order.
    pub fn push(&mut self, mut bytes: &[u8], take: &mut impl FnMut(Fragment, &[u8])) {
        while !bytes.is_empty() {
            let used = match self.state {
                SplitState::BetweenTokens => self.syntax(bytes, take),
                SplitState::InString | SplitState::AfterBackslash => self.string(bytes, take),
                SplitState::InScalar => self.scalar(bytes, take),
                SplitState::InText => self.text(bytes, take),
            };
            bytes = &bytes[used..];
        }
    }

    pub fn finish(&mut self, take: &mut impl FnMut(Fragment, &[u8])) {
        self.fall_back_to_text(take);
    }

    fn fall_back_to_text(&mut self, take: &mut impl FnMut(Fragment, &[u8])) {
        take(Fragment::Text, &self.token);
        *self = Self { state: SplitState::InText, ..Self::default() };
    }

    fn end_token(&mut self, fragment: Fragment, take: &mut impl FnMut(Fragment, &[u8])) {
        take(fragment, &self.token);
        self.token.clear();
        (self.state, self.expects_key) = (SplitState::BetweenTokens, false);
    }

    fn syntax(&mut self, bytes: &[u8], take: &mut impl FnMut(Fragment, &[u8])) -> usize {
        let used = bytes.iter().take_while(|byte| self.follow(**byte)).count();
        take(Fragment::Syntax, &bytes[..used]);
        match bytes.get(used) {
            None => {}
            Some(b'"') => {
                self.state = SplitState::InString;
                self.token.push(b'"');
                return used + 1;
            }
            Some(_) if self.open.is_empty() || self.expects_key => self.fall_back_to_text(take),
            Some(_) => self.state = SplitState::InScalar,
        }
        used
    }

    /// Whether `byte` is punctuation or white space here.
    fn follow(&mut self, byte: u8) -> bool {
        match (byte, self.open.last().copied()) {
            (b' ' | b'\t' | b'\r' | b'\n', _) | (b':', Some(b'{')) => {}
            (b'{' | b'[', _) if self.open.len() < DEEPEST => {
                self.open.push(byte);
                self.expects_key = byte == b'{';
            }
            (b'}', Some(b'{')) | (b']', Some(b'[')) => {
                self.open.pop();
                self.expects_key = false;
            }
            (b',', Some(bracket)) => self.expects_key = bracket == b'{',
            _ => return false,
        }
        true
    }

    fn string(&mut self, bytes: &[u8], take: &mut impl FnMut(Fragment, &[u8])) -> usize {
        let is_escaped = matches!(self.state, SplitState::AfterBackslash);
        let plain = bytes.iter().take_while(|byte| !is_escaped && !matches!(byte, b'"' | b'\\' | b'\n')).count();
        self.token.extend_from_slice(&bytes[..plain]);
        if self.token.len() > LONGEST_STRING || bytes.get(plain) == Some(&b'\n') {
            self.fall_back_to_text(take);
            return plain;
        }
        let Some(&byte) = bytes.get(plain) else { return plain };
        self.token.push(byte);
        match byte {
            _ if is_escaped => self.state = SplitState::InString,
            b'\\' => self.state = SplitState::AfterBackslash,
            _ => self.end_token(if self.expects_key { Fragment::Key } else { Fragment::String }, take),
        }
        plain + 1
    }

    fn scalar(&mut self, bytes: &[u8], take: &mut impl FnMut(Fragment, &[u8])) -> usize {
        let used = bytes.iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count();
        self.token.extend_from_slice(&bytes[..used]);
        let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
        match self.token.as_slice() {
            token if token.len() > LONGEST_SCALAR => self.fall_back_to_text(take),
            _ if used == bytes.len() => {}
            b"true" | b"false" | b"null" => self.end_token(Fragment::Syntax, take),
            token @ [b'-' | b'0'..=b'9', ..] if token.iter().all(is_numeric) => self.end_token(Fragment::Number, take),
            _ => self.fall_back_to_text(take),
        }
        used
    }

    fn text(&mut self, bytes: &[u8], take: &mut impl FnMut(Fragment, &[u8])) -> usize {
        let end = bytes.iter().position(|byte| *byte == b'\n');
        if end.is_some() {
            self.state = SplitState::BetweenTokens;
        }
        let used = end.map_or(bytes.len(), |at| at + 1);
        take(Fragment::Text, &bytes[..used]);
        used
    }
}
