//! Which rows of a field a place touches at all.

use std::ops::Range;

/// The rows of a place that lists them in any order.
pub struct Coverage {
    /// In ascending order.
    pub spans: Vec<Range<usize>>,
    /// A row that is touched more than once.
    pub repeated: Option<usize>,
}

impl Coverage {
    /// Of `rows`, which are all below `end`.
    pub fn new(rows: impl Iterator<Item = usize>, end: usize) -> Self {
        let (mut is_touched, mut repeated) = (vec![false; end], None);
        for row in rows {
            if std::mem::replace(&mut is_touched[row], true) {
                repeated.get_or_insert(row);
            }
        }
        let (mut spans, mut start) = (Vec::new(), 0);
        for alike in is_touched.chunk_by(|a, b| a == b) {
            spans.extend(alike[0].then_some(start..start + alike.len()));
            start += alike.len();
        }
        Self { spans, repeated }
    }
}
