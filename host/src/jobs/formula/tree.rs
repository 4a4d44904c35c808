//! A formula as a tree. A condition is 1 or 0, and whatever is not known is NaN.

#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Number(f64),
    Name(String),
    Unary(Unary, Box<Tree>),
    Binary(Binary, Box<[Tree; 2]>),
    /// Over the present pass.
    Over(Tally, Box<Tree>),
}

impl Default for Tree {
    fn default() -> Self {
        Self::Number(f64::NAN)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Minus,
    Not,
    Abs,
    Sqrt,
    Ln,
    Log10,
    Exp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Plus,
    Minus,
    Times,
    Divided,
    Below,
    AtMost,
    Above,
    AtLeast,
    Equal,
    Unequal,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tally {
    Integral,
    Mean,
    Min,
    Max,
}

impl Unary {
    pub fn of(self, x: f64) -> f64 {
        match self {
            _ if x.is_nan() => x,
            Self::Minus => -x,
            Self::Not => f64::from(x == 0.0),
            Self::Abs => x.abs(),
            Self::Sqrt => x.sqrt(),
            Self::Ln => x.ln(),
            Self::Log10 => x.log10(),
            Self::Exp => x.exp(),
        }
    }
}

impl Binary {
    pub fn of(self, a: f64, b: f64) -> f64 {
        match self {
            // One side can settle these, whatever the other is.
            Self::And if a == 0.0 || b == 0.0 => 0.0,
            Self::Or if a.abs() > 0.0 || b.abs() > 0.0 => 1.0,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::And => 1.0,
            Self::Or => 0.0,
            Self::Plus => a + b,
            Self::Minus => a - b,
            Self::Times => a * b,
            Self::Divided if b == 0.0 => f64::NAN,
            Self::Divided => a / b,
            Self::Below => f64::from(a < b),
            Self::AtMost => f64::from(a <= b),
            Self::Above => f64::from(a > b),
            Self::AtLeast => f64::from(a >= b),
            Self::Equal => f64::from(a == b),
            Self::Unequal => f64::from(a != b),
        }
    }

    pub fn compares(self) -> bool {
        matches!(self, Self::Below | Self::AtMost | Self::Above | Self::AtLeast | Self::Equal | Self::Unequal)
    }

    pub fn joins(self) -> bool {
        matches!(self, Self::And | Self::Or)
    }
}

impl Tree {
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Number(_) | Self::Name(_) => &[],
            Self::Unary(_, inner) | Self::Over(_, inner) => std::slice::from_ref(inner),
            Self::Binary(_, sides) => &sides[..],
        }
    }

    /// Its parts before itself, from left to right.
    pub fn all(&self) -> Vec<&Self> {
        self.parts().iter().flat_map(Self::all).chain([self]).collect()
    }

    pub fn is_condition(&self) -> bool {
        match self {
            Self::Unary(operator, _) => *operator == Unary::Not,
            Self::Binary(operator, _) => operator.compares() || operator.joins(),
            _ => false,
        }
    }
}
