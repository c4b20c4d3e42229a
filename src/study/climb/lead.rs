//! How far one harness is ahead of another, on the tasks that both have been run on.

/// Below this, a sum of differences is a tie.
const TIE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Lead {
    sum: f64,
    squares: f64,
}

impl Lead {
    /// Of the differences between two harnesses' scores, one for each task.
    pub fn of(gaps: impl IntoIterator<Item = f64>) -> Self {
        let each = gaps.into_iter().map(|gap| Self { sum: gap, squares: gap * gap });
        each.fold(Self::default(), Self::and)
    }

    pub fn and(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, squares: self.squares + other.squares }
    }

    /// The lead in units of what chance alone would give. One win and no loss is 1, and four are 2.
    pub fn strength(self) -> f64 {
        if self.sum.abs() < TIE { 0.0 } else { self.sum / self.squares.sqrt() }
    }
}
