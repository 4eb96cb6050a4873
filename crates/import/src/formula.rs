//! Keeping text from being taken for something else in a spreadsheet, in a way that can be undone.
//!
//! An apostrophe goes in front of what could start a formula. So that no two texts get the same cell,
//! one also goes in front of what only looks guarded. A lone one is an empty text that is set.
//!
//! ```text
//! text   =1+1    '=1+1    'tis   (empty)   '
//! cell   '=1+1   ''=1+1   'tis   '         ''
//! ```

fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    let starts_formula =
        bare.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    bare.is_empty() || starts_formula || bare.starts_with(['\t', '\r', '\n'])
}

pub(crate) fn guard(text: &str) -> String {
    if needs_guard(text) { format!("'{text}") } else { text.to_owned() }
}

pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

/// Whether a row that starts with this cell may be a spreadsheet's sum.
pub(crate) fn labels_a_total(cell: &str) -> bool {
    let label = cell.trim().trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word))
}
