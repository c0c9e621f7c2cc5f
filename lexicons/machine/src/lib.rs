use lectern_sdk::Lexicon;

fn lexicon() -> Lexicon {
    Lexicon::new("machine", env!("CARGO_PKG_VERSION"), "")
}

lectern_sdk::export!(lexicon);
