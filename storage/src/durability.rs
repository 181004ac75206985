//! The durability levels of a write.

/// The kind of failure that a completed write survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// Survives the end of this process. A power cut may undo an append, and may damage a file of
    /// rows.
    Process,
    /// Survives a power cut or a crash of the operating system.
    Power,
}
