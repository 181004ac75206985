//! Prints the public items in a crate's rustdoc JSON, one a line.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let rustdoc_json = std::env::args().nth(1).ok_or("usage: api-listing RUSTDOC_JSON")?;
    let api =
        public_api::Builder::from_rustdoc_json(rustdoc_json).omit_blanket_impls(true).build()?;
    // Losing a derive, `Send` or `Sync` breaks users. The other marker traits and the methods of
    // derived traits would only bury the rest.
    let is_noise = |item: &str| {
        ["Freeze for", "Unpin for", "UnwindSafe for", "StructuralPartialEq for"]
            .iter()
            .chain(&["::clone(", "::fmt(", "::eq(", "::hash<", "::cmp(", "::partial_cmp("])
            .any(|noise| item.contains(noise))
    };
    for item in api.items().map(ToString::to_string).filter(|item| !is_noise(item)) {
        println!("{item}");
    }
    Ok(())
}
