/// What a write survives once it has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// The end of this process. A power cut may undo an append, and may damage a file of rows.
    Process,
    /// A power cut, or a crash of the operating system.
    Power,
}
