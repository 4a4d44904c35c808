//! Mistakes in a rule's settings, each with its place in them.

use super::Problem;

impl Problem {
    /// A mistake at a JSON pointer.
    pub fn new(path: &str, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }

    /// The same mistake, seen from further out in the settings.
    pub fn under(self, path: &str) -> Self {
        Self { path: format!("{path}{}", self.path), ..self }
    }
}

/// Validates each entry of the list called `key`, and gives a note for each.
pub fn validate_each<T>(
    key: &str,
    entries: &[T],
    validate: impl Fn(&T) -> Result<String, Problem>,
) -> Result<Vec<String>, Vec<Problem>> {
    let note = |(index, entry)| validate(entry).map_err(|problem| vec![problem.under(&format!("/{key}/{index}"))]);
    entries.iter().enumerate().map(note).collect()
}
