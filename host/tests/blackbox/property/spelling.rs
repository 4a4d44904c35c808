//! Seeded choices, and the many ways to write one SCPI command.

pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % sides
    }

    pub fn one_in(&mut self, sides: usize) -> bool {
        self.below(sides) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// In thousandths: up to `max`, and often exactly that.
    pub fn within(&mut self, max: u32) -> u32 {
        if self.one_in(4) { max } else { self.below(max as usize + 1) as u32 }
    }

    /// In thousandths: past `max`, and often only just.
    pub fn beyond(&mut self, max: u32) -> u32 {
        if self.one_in(3) { max + 1 } else { max + 1 + self.within(max / 2) }
    }

    /// A mnemonic such as `SOURce2`, in its long or short form and in any letter case.
    pub fn word(&mut self, mnemonic: &str) -> String {
        let is_long = self.one_in(2);
        let letters = mnemonic.chars().filter(|c| is_long || !c.is_ascii_lowercase());
        letters.map(|c| if self.one_in(3) { c.to_ascii_lowercase() } else { c.to_ascii_uppercase() }).collect()
    }

    /// A header such as `[SOURce] VOLTage [LEVel]`, with any of its optional nodes.
    pub fn header(&mut self, nodes: &str) -> String {
        let mut words = Vec::new();
        for node in nodes.split(' ') {
            if !node.starts_with('[') || self.one_in(3) {
                words.push(self.word(node.trim_matches(['[', ']'])));
            }
        }
        words.join(":")
    }

    pub fn command(&mut self, nodes: &str, parameters: &[&str]) -> String {
        let (space, comma) = (self.pick(&[" ", " ", "  ", "\t"]), self.pick(&[",", ", ", " , "]));
        format!("{}{space}{}", self.header(nodes), parameters.join(comma))
    }

    pub fn number(&mut self, thousandths: u32, unit: &str) -> String {
        let value = f64::from(thousandths) / 1000.0;
        match self.below(8) {
            0 => format!("{thousandths}m{unit}"),
            1 => format!("{value} {}", unit.to_lowercase()),
            2 => format!("{thousandths}E-3"),
            3 => format!("+{value:07.3}"),
            4 => format!("{value:e}"),
            5 => format!("0.{thousandths:06}K{unit}"),
            6 if thousandths.is_multiple_of(1000) => format!("#H{:X}", thousandths / 1000),
            _ => value.to_string(),
        }
    }

    pub fn boolean(&mut self, on: bool) -> &'static str {
        self.pick(if on { &["ON", "on", "1", "2", "0.6"] } else { &["OFF", "off", "0", "0.0", "0.4"] })
    }

    /// Joins commands so that each starts at the root.
    pub fn message(&mut self, commands: &[String]) -> String {
        let mut message = self.pick(&["", ":", " "]).to_owned();
        for (position, command) in commands.iter().enumerate() {
            if position > 0 {
                message += self.pick(&[";:", "; :", "\n", "\r\n:", ";*WAI;:"]);
            }
            message += command;
        }
        message
    }
}
