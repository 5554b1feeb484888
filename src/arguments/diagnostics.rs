//! The core's messages as the client's diagnostics.

use engine::fleet::Notice;
use engine::offers::Argument;
use plugin::{Call, Outcome};
use tf_provider::{AttributePath, Diagnostic};

pub fn path_of(argument: Argument) -> AttributePath {
    match argument.block {
        Some(block) => AttributePath::new("location").index(block as i64).attribute(argument.name),
        None => AttributePath::new(argument.name),
    }
}

pub fn diagnostic(notice: Notice) -> Diagnostic {
    Diagnostic::new(notice.summary, notice.detail, notice.argument.map(path_of).unwrap_or_default())
}

/// Reports every error, and fails if there is one.
pub fn fail_with(call: &Call, errors: impl IntoIterator<Item = Diagnostic>) -> Outcome<()> {
    let mut errors: Vec<_> = errors.into_iter().collect();
    let last = errors.pop();
    errors.into_iter().for_each(|error| call.error(error));
    last.map_or(Ok(()), Err)
}
