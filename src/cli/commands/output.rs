//! What commands print, and how they end. Nothing printed here can steer a terminal or fail on a closed pipe.

use std::io::{self, Write};
use std::process::ExitCode;

use comfy_table::{Attribute, CellAlignment, Color, presets};
use model::text::{printable, steers_terminal};
use serde::Serialize;

/// The exit code of a command that worked. An error is 1, and wrong usage is 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes = 0,
    No = 3,
    /// A look-up failed, so the answer may be either, or a list may be incomplete.
    Unknown = 4,
}

impl From<Option<bool>> for Answer {
    fn from(answer: Option<bool>) -> Self {
        answer.map_or(Self::Unknown, |is_yes| if is_yes { Self::Yes } else { Self::No })
    }
}

impl From<Answer> for ExitCode {
    fn from(answer: Answer) -> Self {
        Self::from(answer as u8)
    }
}

/// Colour only ever repeats what the words say.
#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
    Faint,
}

pub struct Cell(comfy_table::Cell);

impl Tone {
    pub fn cell(self, text: impl AsRef<str>) -> Cell {
        let cell = comfy_table::Cell::new(printable(text.as_ref()));
        Cell(match self {
            Self::Plain => cell,
            Self::Good => cell.fg(Color::DarkGreen),
            Self::Doubtful => cell.fg(Color::DarkYellow),
            Self::Bad => cell.fg(Color::DarkRed),
            Self::Faint => cell.add_attribute(Attribute::Dim),
        })
    }
}

pub fn cell(text: impl ToString) -> Cell {
    Tone::Plain.cell(text.to_string())
}

/// A dash for what is unknown or does not apply.
pub fn cell_or_dash(text: Option<impl ToString>) -> Cell {
    text.map_or_else(|| Tone::Faint.cell("-"), cell)
}

/// Columns without borders, one line a row, so that `grep` works on it.
pub struct Table(comfy_table::Table);

impl Table {
    /// A heading that starts with `>` is that of a column of figures, which is aligned to the right.
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let headings: Vec<String> = headings.into_iter().map(|heading| printable(heading.as_ref())).collect();
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).force_no_tty().style_text_only();
        if uses_colour() {
            table.enforce_styling();
        }
        let bold = |text: &String| {
            comfy_table::Cell::new(text.trim_start_matches('>')).add_attribute(Attribute::Bold)
        };
        table.set_header(headings.iter().map(bold));
        for (column, heading) in table.column_iter_mut().zip(&headings) {
            column.set_padding((0, 2));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.0.add_row(cells.into_iter().map(|cell| cell.0));
    }

    pub fn print(&self) -> io::Result<()> {
        write_line(&self.0.trim_fmt())
    }
}

fn uses_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && console::colors_enabled()
}

/// Prints one or more lines of the answer.
pub fn say(text: &str) -> io::Result<()> {
    write_line(&harmless(text))
}

/// Prints progress, a question or a warning, apart from the answer.
pub fn note(text: &str) {
    // There is nowhere else to report that this failed.
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

/// Prints `object`, which is always an object so that it can gain members.
pub fn json(object: &impl Serialize) -> io::Result<()> {
    let mut text = String::new();
    for character in serde_json::to_string_pretty(object)?.chars() {
        // JSON itself escapes only the ASCII controls.
        if character != '\n' && steers_terminal(character) {
            text.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            text.push(character);
        }
    }
    write_line(&text)
}

fn harmless(text: &str) -> String {
    text.replace(|character| character != '\n' && steers_terminal(character), " ")
}

/// A reader such as `head` may leave early. The command still finishes, with the exit code that it earned.
fn write_line(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}
