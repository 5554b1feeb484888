//! Wording that every front shares, and the reading of users' text.

use std::fmt::Display;

use itertools::Itertools;

const LONGEST_QUOTED: usize = 600;
const LONGEST_LIST: usize = 12;

/// A file's text with `\n` line ends: UTF-8, unless a byte order mark says UTF-16.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Text that another program decoded, such as Terraform's `file()`, may still begin with the mark.
pub fn unmarked(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Whether a terminal would act on the character, or reorder the text around it.
pub fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Someone else's text as one line of bounded length, with nothing that a terminal would act on.
pub fn printable(text: &str) -> String {
    let mut characters = text.trim().chars();
    let mut line: String = characters
        .by_ref()
        .take(LONGEST_QUOTED)
        .map(|character| if steers_terminal(character) { ' ' } else { character })
        .collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

/// `1 node`, `4 nodes`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The first few items, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(LONGEST_LIST).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Ascending numbers with runs folded: `0-3, 7`.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers
        .into_iter()
        .map(|number| (number, number))
        .coalesce(|run, next| if run.1 + 1 == next.0 { Ok((run.0, next.1)) } else { Err((run, next)) })
        .map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") })
        .join(", ")
}

/// One indented line for each item. The client does not wrap lines that start with a space.
pub fn bullets(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| format!("  - {item}")).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_cannot_steer_a_terminal() {
        assert_eq!(printable("a\u{1b}[2Jb\r\nc\u{202e}"), "a [2Jb  c ");
        assert_eq!(printable(&"x".repeat(5000)).chars().count(), 601);
    }

    #[test]
    fn figures_read_naturally() {
        assert_eq!(ranges([0, 1, 2, 3, 7, 9, 10]), "0-3, 7, 9-10");
        assert_eq!([counted(1, "node"), counted(0, "node")], ["1 node", "0 nodes"]);
        assert!(some_of(0..20).ends_with("11 and 8 more"));
    }
}
