//! Reads a user's catalog file, as editors really save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;

use super::Catalog;
use super::merge::Origin;
use crate::text::decode;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The parser recurses up to its own limit on nesting, which can outgrow a caller's stack.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// A mistake in a catalog file, shown as `file:line: cause. remedy`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}. {remedy}")]
pub struct CatalogError {
    file_index: usize,
    /// Has no line when the file could not be read at all.
    place: String,
    cause: String,
    remedy: String,
}

impl CatalogError {
    /// The position of the file among those given to [`Catalog::load`].
    pub fn file_index(&self) -> usize {
        self.file_index
    }
}

pub(super) fn merge_into(catalog: &mut Catalog, path: &Path, file_index: usize) -> Result<(), CatalogError> {
    let file = path.display().to_string().replace(char::is_control, "\u{fffd}");
    let refuse = |cause: String, remedy: &str| CatalogError {
        file_index,
        place: file.clone(),
        cause,
        remedy: remedy.to_owned(),
    };
    let unreadable = |error: io::Error| {
        refuse(format!("cannot read the file: {error}"), "Check its path and permissions.")
    };

    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(refuse(
            "the file is larger than 1 MiB".to_owned(),
            "Split it into several catalog files.",
        ));
    }
    let text = decode(&bytes).replace('\u{a0}', " ");
    let merged = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let parser = parser.spawn_scoped(scope, || catalog.merge(&text, Origin::User))?;
        parser.join().map_err(|_| io::Error::other("the HCL parser failed"))
    });
    merged.map_err(unreadable)?.map_err(|mistake| {
        let line = 1 + text.bytes().take(mistake.offset).filter(|byte| *byte == b'\n').count();
        CatalogError {
            file_index,
            place: format!("{file}:{line}"),
            cause: mistake.cause,
            remedy: mistake.remedy,
        }
    })
}
