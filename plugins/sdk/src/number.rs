//! Rounding.

/// A number cut to six significant digits, for people to read.
pub fn rounded(number: f64) -> f64 {
    format!("{number:.5e}").parse().unwrap_or(number)
}

/// Takes the binary noise off a product or a difference, so that 0.1 × 3 is not above 0.3.
pub fn exact(number: f64) -> f64 {
    format!("{number:.11e}").parse().unwrap_or(number)
}
