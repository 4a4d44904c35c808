//! From a formula's text to its tree, by exmex. Names are read as literals, so that they may hold dots.

use std::str::FromStr;

use exmex::prelude::*;
use exmex::{BinOp, MakeOperators, MatchLiteral, Operator};
use labgate_model::Failure;
use labgate_model::text::{excerpt, hint};

use super::tree::{Binary, Tally, Tree, Unary};

const MAX_CHARS: usize = 300;
const SYNTAX: &str = "it takes numbers with no unit, names, functions, + - * /, comparisons, &&, || and !. Put braces round \
    a name with other characters, as in {run.values.Step 1/Torque}";
const FUNCTIONS: [&str; 9] = ["abs", "sqrt", "ln", "log10", "exp", "integral", "mean", "min", "max"];

#[derive(Clone)]
pub struct Formula {
    pub text: String,
    pub(super) tree: Tree,
}

impl Formula {
    pub fn parse(written: &str) -> Result<Self, Failure> {
        if written.chars().count() > MAX_CHARS {
            return Err(Failure::new(format!("a formula is longer than the limit of {MAX_CHARS} characters")));
        }
        let text = written.split_whitespace().collect::<Vec<_>>().join(" ");
        let wrong = |why: String| Failure::new(format!("`{}` is no formula: {why}", excerpt(&text, 100)));
        slip(&text).map_or(Ok(()), |why| Err(wrong(why)))?;
        let usual = || wrong(SYNTAX.into());
        let flat = FlatEx::<Tree, Operators, Literals>::parse(&text.replace("elapsed()", "elapsed"));
        let flat = flat.map_err(|_| usual())?;
        let names: Vec<Tree> = flat.var_names().iter().map(|name| Tree::Name(name.clone())).collect();
        let tree = flat.eval(&names).map_err(|_| usual())?;
        let is_chain = |it: &&Tree| matches!(it, Tree::Binary(operator, sides) if operator.compares() && sides.iter().any(Tree::is_condition));
        if tree.all().iter().any(is_chain) {
            return Err(wrong("join comparisons with &&, as in `v > 3 && v < 4`".into()));
        }
        Ok(Self { text, tree })
    }

    /// One that is true or false. A bare name may be a switch, which its unit tells later.
    pub fn condition(written: &str) -> Result<Self, Failure> {
        let formula = Self::parse(written)?;
        match formula.tree.is_condition() || matches!(formula.tree, Tree::Name(_)) {
            true => Ok(formula),
            false => Err(Failure::new(format!("`{}` must be a condition, such as `v < 3`", excerpt(written, 100)))),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = Vec::new();
        for part in self.tree.all() {
            if let Tree::Name(name) = part
                && !names.contains(&&name[..])
            {
                names.push(name);
            }
        }
        names
    }

    /// The names and the sums that it works with, each in words.
    pub(super) fn operands(&self) -> Vec<(String, &Tree)> {
        let mut found: Vec<(String, &Tree)> = Vec::new();
        let mut open = vec![&self.tree];
        while let Some(tree) = open.pop() {
            let words = match tree {
                Tree::Name(name) => name.clone(),
                Tree::Over(tally, inner) => {
                    let inner = if let Tree::Name(name) = &**inner { name } else { "…" };
                    format!("{}({inner})", format!("{tally:?}").to_lowercase())
                }
                _ => {
                    open.extend(tree.parts().iter().rev());
                    continue;
                }
            };
            found.extend(found.iter().all(|(_, known)| *known != tree).then_some((words, tree)));
        }
        found
    }

    /// Whether it sums or compares over a pass.
    pub fn has_tally(&self) -> bool {
        self.tree.all().iter().any(|part| matches!(part, Tree::Over(..)))
    }
}

/// A name that formulas can use.
pub fn check_name(name: &str) -> Result<(), Failure> {
    let is_plain = name.len() <= 40 && word(name) == Some(name) && !name.contains(['.', '$']);
    match is_plain && !FUNCTIONS.contains(&name) && !matches!(name, "true" | "false" | "elapsed") {
        true => Ok(()),
        false => Err(Failure::new(format!(
            "`{}` cannot be a name: take a letter, then up to 39 letters, digits and `_`, and no function's name",
            excerpt(name, 60)
        ))),
    }
}

/// The usual mistakes, some of which exmex would read as something else.
fn slip(text: &str) -> Option<String> {
    let mut pieces = text.split('{');
    let first = pieces.next().unwrap_or_default();
    let Some(rest) = pieces.map(|piece| Some(piece.split_once('}')?.1)).collect::<Option<Vec<_>>>() else {
        return Some("a `{` has no `}`".into());
    };
    let bare = [vec![first], rest].concat().join("x");
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let called =
        bare.split_inclusive('(').filter_map(|it| it.strip_suffix('(')?.trim_end().rsplit(|c| !is_part(c)).next());
    let is_unknown = |name: &&str| word(name).is_some() && !FUNCTIONS.contains(name) && *name != "elapsed";
    let words: Vec<&str> = bare.split(|c| !is_part(c)).collect();
    if ["and", "or", "not"].iter().any(|word| words.contains(word)) {
        Some("write &&, || and ! for and, or and not".into())
    } else if let Some(name) = called.into_iter().find(is_unknown) {
        Some(format!("there is no function `{}`; {}", excerpt(name, 40), hint(name, FUNCTIONS)))
    } else if bare.contains(',') {
        Some("write a number with a point, as in 3.6; a function takes one value".into())
    } else if bare.contains('^') || bare.contains("**") {
        Some("write a power as a product, as in `i * i`".into())
    } else if bare.replace("==", "").replace("<=", "").replace(">=", "").replace("!=", "").contains('=') {
        Some("compare with ==, <= or >=".into())
    } else {
        None
    }
}

/// The name at the start of a text. A `$` in front, as arguments have it, is taken too.
fn word(text: &str) -> Option<&str> {
    let name = text.strip_prefix('$').unwrap_or(text);
    let rest = name.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_' || c == '.');
    name.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| &text[..text.len() - rest.len()])
}

fn number(text: &str) -> Option<&str> {
    let digits = |text: &str| text.len() - text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').len();
    let mantissa = Some(digits(text)).filter(|length| *length > 0)?;
    let exponent = text[mantissa..].strip_prefix(['e', 'E']).map(|it| it.strip_prefix(['+', '-']).unwrap_or(it));
    Some(&text[..exponent.filter(|it| digits(it) > 0).map_or(mantissa, |it| text.len() - it.len() + digits(it))])
}

#[derive(Clone, Debug)]
struct Literals;

impl MatchLiteral for Literals {
    fn is_literal(text: &str) -> Option<&str> {
        number(text).or_else(|| word(text).filter(|word| !FUNCTIONS.contains(word)))
    }
}

impl FromStr for Tree {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "true" => Self::Number(1.0),
            "false" => Self::Number(0.0),
            _ if word(text).is_some() => Self::Name(text.trim_start_matches('$').into()),
            _ => Self::Number(text.parse()?),
        })
    }
}

#[derive(Clone, Debug)]
struct Operators;

/// exmex takes plain functions, so each operator needs one of its own.
macro_rules! binary {
    ($operator:ident, $priority:literal) => {
        BinOp { apply: |a, b| Tree::Binary(Binary::$operator, [a, b].into()), prio: $priority, is_commutative: false }
    };
}

impl MakeOperators<Tree> for Operators {
    fn make<'a>() -> Vec<Operator<'a, Tree>> {
        vec![
            Operator::make_bin("||", binary!(Or, 0)),
            Operator::make_bin("&&", binary!(And, 1)),
            Operator::make_bin("<", binary!(Below, 2)),
            Operator::make_bin("<=", binary!(AtMost, 2)),
            Operator::make_bin(">", binary!(Above, 2)),
            Operator::make_bin(">=", binary!(AtLeast, 2)),
            Operator::make_bin("==", binary!(Equal, 2)),
            Operator::make_bin("!=", binary!(Unequal, 2)),
            Operator::make_bin_unary("+", binary!(Plus, 3), |x| x),
            Operator::make_bin_unary("-", binary!(Minus, 3), |x| Tree::Unary(Unary::Minus, x.into())),
            Operator::make_bin("*", binary!(Times, 4)),
            Operator::make_bin("/", binary!(Divided, 4)),
            Operator::make_unary("!", |x| Tree::Unary(Unary::Not, x.into())),
            Operator::make_unary("abs", |x| Tree::Unary(Unary::Abs, x.into())),
            Operator::make_unary("sqrt", |x| Tree::Unary(Unary::Sqrt, x.into())),
            Operator::make_unary("ln", |x| Tree::Unary(Unary::Ln, x.into())),
            Operator::make_unary("log10", |x| Tree::Unary(Unary::Log10, x.into())),
            Operator::make_unary("exp", |x| Tree::Unary(Unary::Exp, x.into())),
            Operator::make_unary("integral", |x| Tree::Over(Tally::Integral, x.into())),
            Operator::make_unary("mean", |x| Tree::Over(Tally::Mean, x.into())),
            Operator::make_unary("min", |x| Tree::Over(Tally::Min, x.into())),
            Operator::make_unary("max", |x| Tree::Over(Tally::Max, x.into())),
        ]
    }
}
