//! Long skills prompts, which many rows repeat and which are therefore kept in files of their own.

use sha2::{Digest, Sha256};

use super::Row;
use crate::file_name::PROMPT_FOLDER;

const MIN_UTF16_UNITS: usize = 512;
const MAX_BYTES: usize = 512 * 1024;

/// A prompt taken out of a row. Its file must be written before the row that refers to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkillsPrompt {
    /// The file's path from the store's folder. It follows from the text.
    pub name: String,
    /// The prompt, which is the file's content.
    pub text: String,
}

impl Row {
    /// Replaces a long `skillsSnapshot.prompt` with a reference to a file, and returns that file.
    #[doc(hidden)]
    pub fn take_skills_prompt(&mut self) -> Option<SkillsPrompt> {
        let mut snapshot = self.object("skillsSnapshot")?;
        let text = snapshot.text("prompt")?.to_owned();
        if text.len() > MAX_BYTES || text.encode_utf16().count() < MIN_UTF16_UNITS {
            return None;
        }
        let hash = sha256_hex(&text);
        let mut reference = Self::default();
        reference.set_value("version", 1);
        reference.set_text("algorithm", "sha256");
        reference.set_text("hash", &hash);
        reference.set_value("bytes", text.len());
        snapshot.remove("prompt");
        snapshot.set_object("promptRef", &reference);
        self.set_object("skillsSnapshot", &snapshot);
        Some(SkillsPrompt { name: file_name(&hash)?, text })
    }

    /// Returns the file that holds the row's skills prompt, as a path from the store's folder.
    #[doc(hidden)]
    pub fn skills_prompt_file(&self) -> Option<String> {
        file_name(self.object("skillsSnapshot")?.object("promptRef")?.text("hash")?)
    }
}

fn file_name(hash: &str) -> Option<String> {
    let is_hash = hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| format!("{PROMPT_FOLDER}{}/{hash}.txt", &hash[..2]))
}

pub(crate) fn sha256_hex(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
