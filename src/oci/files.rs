//! Small text files, however an editor saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use model::text::decode;

const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_SHOWN_PATH: usize = 300;

/// The file's text with `\n` line ends. The error names the file.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", shown(path)))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("{} is larger than the limit of 1 MiB", shown(path)));
    }
    Ok(decode(&bytes))
}

/// A path for a message, unless it looks like a key or token that was put in a path's place.
pub fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.len() > LONGEST_SHOWN_PATH || text.contains("-----") || text.contains('\n') {
        "the given path (it looks like a file's content, so it is not shown)".to_owned()
    } else {
        text.into_owned()
    }
}
