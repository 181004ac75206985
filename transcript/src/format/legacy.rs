//! Upgrades records from versions 1 and 2 of the format.
//!
//! A version 1 entry has no id. It gets one from its position, so that a reader and a later
//! migration give it the same.

use std::borrow::Cow;

use memchr::memmem;

use super::line::lossy;
use super::{EntryKind, Header, IdSource, Patch, Record, Reference, VERSION};
use crate::message::EntryId;
use crate::message::object::Object;

/// A converter of a file's records, in order, to the current version.
#[derive(Clone, Debug)]
pub(crate) struct Upgrader {
    version: u32,
    ids: IdSource,
    id_by_position: Vec<Option<EntryId>>,
    previous: Option<EntryId>,
}

impl Upgrader {
    /// Creates an upgrader, or returns `None` if the file is current.
    pub(crate) fn for_header(header: Option<&Header>) -> Option<Self> {
        let version = header.filter(|header| header.is_legacy())?.version();
        let ids = IdSource::new(header, 0);
        Some(Self { version, ids, id_by_position: Vec::new(), previous: None })
    }

    pub(crate) fn upgrade<'a>(&mut self, record: &Record, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut patch = Patch::default();
        match record.fields() {
            Some(fields) if self.version == 1 => patch = self.place(fields),
            None if !record.is_damaged() => {
                patch.set("version", VERSION);
                self.id_by_position.push(None);
            }
            _ => {}
        }
        rename_hook_role(patch.apply(bytes))
    }

    fn place(&mut self, fields: &Object) -> Patch {
        let mut patch = Patch::default();
        let stored_id = Reference::of(fields, "id").id().map(EntryId::new);
        let kind = EntryKind::of(fields);
        if kind.is_link() {
            self.id_by_position.push(stored_id);
            return patch;
        }
        let has_parent =
            stored_id.is_some() && Reference::of(fields, "parentId") != Reference::Absent;
        let id = stored_id.unwrap_or_else(|| self.ids.id_at(self.id_by_position.len() as u32));
        patch.set("id", &id);
        if !has_parent {
            patch.set("parentId", &self.previous);
        }
        self.previous = Some(id);
        self.id_by_position.push(self.previous.clone());

        if kind == EntryKind::Compaction
            && let Some(position) = fields.decode::<f64>("firstKeptEntryIndex")
        {
            patch.remove("firstKeptEntryIndex");
            if let Some(Some(first_kept)) = self.id_by_position.get(position as usize) {
                patch.set("firstKeptEntryId", first_kept);
            }
        }
        patch
    }
}

/// Renames the role `hookMessage` to `custom`, as version 3 did.
pub(crate) fn rename_hook_role(line: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    const OLD_ROLE: &str = r#""hookMessage""#;

    let renamed = memmem::find(&line, OLD_ROLE.as_bytes()).and_then(|_| {
        let text = lossy(&line);
        let message = Patch::locate(&text, "message")?;
        let role = Patch::locate(&text[message.clone()], "role")?;
        let (before, rest) = text.split_at(message.start + role.start);
        Some([before, r#""custom""#, rest.strip_prefix(OLD_ROLE)?].concat())
    });
    renamed.map_or(line, |text| Cow::Owned(text.into_bytes()))
}
