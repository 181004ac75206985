//! Text tables whose columns are aligned by display width.

use unicode_width::UnicodeWidthStr;

use crate::output::Output;
use crate::printable::printable;

/// The widest cell that a column is padded to, so that one long key does not widen every row.
const MAX_PADDED_WIDTH: usize = 100;

#[derive(Clone, Copy)]
pub(crate) enum Column {
    Left(&'static str),
    Right(&'static str),
}

pub(crate) struct Table<const COLUMNS: usize> {
    columns: [Column; COLUMNS],
    rows: Vec<[String; COLUMNS]>,
}

impl Table<2> {
    /// Creates a table of names and their values, with no headings.
    pub(crate) fn of_facts() -> Self {
        Self { columns: [Column::Left(""); 2], rows: Vec::new() }
    }

    pub(crate) fn fact(&mut self, name: &str, value: impl ToString) {
        self.row([name.to_owned(), value.to_string()]);
    }
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(columns: [Column; COLUMNS]) -> Self {
        let headings = columns.map(|(Column::Left(name) | Column::Right(name))| name.to_owned());
        Self { columns, rows: vec![headings] }
    }

    pub(crate) fn row(&mut self, cells: [String; COLUMNS]) {
        self.rows.push(cells.map(|cell| printable(&cell)));
    }

    /// Prints the table after a blank line, unless it has nothing but headings.
    pub(crate) fn print_section(&self, output: &mut Output) {
        if self.rows.len() > 1 {
            output.blank_line();
            self.print(output);
        }
    }

    pub(crate) fn print(&self, output: &mut Output) {
        let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
            let widths = self.rows.iter().map(|row| row[column].width());
            widths.filter(|width| *width <= MAX_PADDED_WIDTH).max().unwrap_or_default()
        });
        for row in &self.rows {
            let cells: [String; COLUMNS] = std::array::from_fn(|column| {
                let cell = &row[column];
                let padding = " ".repeat(widths[column].saturating_sub(cell.width()));
                match self.columns[column] {
                    Column::Left(_) => format!("{cell}{padding}"),
                    Column::Right(_) => format!("{padding}{cell}"),
                }
            });
            output.line(cells.join("  "));
        }
    }
}
