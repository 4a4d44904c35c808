//! What tells one scope from another.

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Ds1000z,
    Dho,
}

pub struct Variant {
    pub name: &'static str,
    pub firmware: &'static str,
    pub family: Family,
    pub channels: usize,
    pub generators: usize,
}

pub const DS1054Z: Variant =
    Variant { name: "DS1054Z", firmware: "00.04.04.SP4", family: Family::Ds1000z, channels: 4, generators: 0 };
pub const DS1074Z_S: Variant = Variant { name: "DS1074Z-S Plus", generators: 2, ..DS1054Z };
pub const DHO804: Variant = Variant { name: "DHO804", firmware: "00.01.02", family: Family::Dho, ..DS1054Z };
pub const DHO802: Variant = Variant { name: "DHO802", channels: 2, ..DHO804 };

impl Family {
    /// Across the screen.
    pub fn divisions(self) -> f64 {
        self.screen_points() as f64 / 100.0
    }

    pub fn screen_points(self) -> usize {
        match self {
            Self::Ds1000z => 1200,
            Self::Dho => 1000,
        }
    }

    /// Samples a second, when `share` channels divide the converter among them.
    pub fn top_rate(self, share: usize) -> f64 {
        (if self == Self::Dho { 1.25e9 } else { 1e9 }) / share as f64
    }

    /// The memory depths on offer, in rising order.
    pub fn depths(self, share: usize) -> Vec<usize> {
        match self {
            Self::Ds1000z => [12_000, 120_000, 1_200_000, 12_000_000, 24_000_000].map(|depth| depth / share).to_vec(),
            Self::Dho => {
                let all = [1000, 10_000, 100_000, 1_000_000, 5_000_000, 10_000_000, 25_000_000];
                all.into_iter().filter(|depth| depth * share <= 25_000_000).collect()
            }
        }
    }
}

/// The 1-2-5 steps of a knob, in rising order.
pub fn steps() -> impl Iterator<Item = f64> {
    // Dividing by a power of ten gives the same number as the decimal that a client writes; multiplying does not.
    (0..20).flat_map(|decade| [1.0, 2.0, 5.0].map(|digit| digit * 10_u64.pow(decade) as f64 / 1e10))
}

/// The first step that is not below a value.
pub fn step_above(value: f64) -> f64 {
    steps().find(|step| *step >= value * (1.0 - 1e-9)).unwrap_or(value)
}
