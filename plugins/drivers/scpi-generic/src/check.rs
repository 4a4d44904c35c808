//! The mistakes in a description that its schema cannot see. Each message starts with a JSON pointer to its place.

use labgate_sdk::hint;

use crate::description::{
    ArgumentType, CHANNEL, Description, Quantity, Row, Tool, Type, Values, excluded, placeholders,
};
use crate::product;

pub type Checked<T = ()> = Result<T, String>;

pub fn require(is_so: bool, path: &str, message: &str) -> Checked {
    if is_so { Ok(()) } else { Err(format!("{path}: {message}")) }
}

fn unknown<'a>(path: &str, what: &str, wrong: &str, valid: impl Iterator<Item = &'a str>) -> String {
    format!("{path}: there is no {what} `{wrong}`; {}", hint(wrong, valid.collect()))
}

fn check_range(path: &str, min: Option<f64>, max: Option<f64>) -> Checked {
    require(min.zip(max).is_none_or(|(min, max)| min <= max), path, "`min` is above `max`")
}

fn is_name(name: &str, joiner: char) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == joiner)
        && name.len() <= 40
        && name != CHANNEL
        && name != "n"
}

impl Description {
    pub fn check(&self) -> Checked {
        for (position, channel) in self.channels.iter().enumerate() {
            let path = format!("/channels/{position}");
            require(self.channel(&channel.name) == Some(position), &path, "another channel has this name")?;
            for (name, rating) in &channel.ratings {
                let path = format!("{path}/ratings/{name}");
                let quantity = self.quantity(&path, name)?;
                check_range(&path, rating.min.or(quantity.min), rating.max.or(quantity.max))?;
            }
        }
        for (name, quantity) in &self.quantities {
            self.check_quantity(&format!("/quantities/{name}"), name, quantity)?;
        }
        for (position, row) in self.commands.iter().enumerate() {
            self.check_row(&format!("/commands/{position}"), row)?;
        }
        for (name, tool) in &self.tools {
            let path = format!("/tools/{name}");
            require(is_name(name, '_'), &path, "a tool's name is up to 40 of a-z, 0-9 and `_`")?;
            self.check_tool(&path, tool)?;
        }
        let Some(safe) = &self.safe_state else {
            return require(!self.energy, "/energy", "an instrument with `energy = true` needs a `[safe_state]`");
        };
        require(!safe.expect.is_empty(), "/safe_state/expect", "`expect` must name what shows that it is safe")?;
        self.check_values("/safe_state/expect", &safe.expect)
    }

    fn quantity(&self, path: &str, name: &str) -> Checked<&Quantity> {
        self.quantities.get(name).ok_or_else(|| unknown(path, "quantity", name, self.quantities.keys().map(|k| &k[..])))
    }

    fn check_setting(&self, path: &str, name: &str) -> Checked {
        let quantity = self.quantity(path, name)?;
        let message = format!("`{name}` is measured or derived, so no command sets it");
        require(!quantity.measured && quantity.product.is_empty(), path, &message)
    }

    fn check_values(&self, path: &str, values: &Values) -> Checked {
        values.iter().try_for_each(|(name, value)| {
            let path = format!("{path}/{name}");
            let fits = self.quantity(&path, name)?.value_of(value).is_some();
            require(fits, &path, &format!("{value} is not of the type of `{name}`"))
        })
    }

    fn check_quantity(&self, path: &str, name: &str, quantity: &Quantity) -> Checked {
        require(is_name(name, '-'), path, "a quantity's name is up to 40 of a-z, 0-9 and `-`, and not `channel`")?;
        require(quantity.query.is_some() == quantity.product.is_empty(), path, "give either `query` or `product`")?;
        // Rules check what an instrument holds when they see one of these switched on.
        let is_switch = quantity.kind == Type::Switch;
        require(is_switch || !["output", "short"].contains(&name), path, "this one needs `type = \"switch\"`")?;
        require(
            !is_switch || quantity.needs.is_empty(),
            path,
            "a switch has no `needs`, so that it can always go off",
        )?;
        require(quantity.kind == Type::Number || quantity.product.is_empty(), path, "a `product` is a number")?;
        check_range(path, quantity.min, quantity.max)?;
        for (other, need) in &quantity.needs {
            for value in excluded(need).unwrap_or(std::slice::from_ref(need)) {
                self.check_values(&format!("{path}/needs"), &Values::from([(other.clone(), value.clone())]))?;
            }
            let path = format!("{path}/needs/{other}");
            self.check_setting(&path, other)?;
            let is_plain = |name: &String| self.quantities.get(name).is_none_or(|it| it.needs.is_empty());
            let message = format!("`{other}` needs a quantity that has `needs` of its own");
            require(self.quantities[other].needs.keys().all(is_plain), &path, &message)?;
        }
        let path = format!("{path}/product");
        product::names(&quantity.product).iter().try_for_each(|other| {
            let form = "a factor holds only numbers, names and |names|, joined by `+`, `*` and `/`";
            require(!other.is_empty() && !other.contains(['(', ')', ' ', '|']), &path, form)?;
            let operand = self.quantity(&path, other)?;
            let is_plain = operand.kind == Type::Number && operand.product.is_empty();
            require(is_plain, &path, &format!("`{other}` is not a number that the instrument gives"))?;
            require(quantity.measured || !operand.measured, &path, &format!("`{other}` is measured, so this is too"))
        })
    }

    fn check_row(&self, path: &str, row: &Row) -> Checked {
        require(row.syntax().is_some(), path, "give exactly one of `query`, `readout`, `change` and `setting`")?;
        let count = row.parameters().len();
        require(count <= 16, path, "a command takes at most 16 parameters")?;
        let Some(sets) = &row.sets else {
            return require(!row.has_effects(), path, "`also` and `rescales` need `sets`, if only `sets = []`");
        };
        require(row.is_change(), path, "only a `change` or a `setting` has effects")?;
        let message = format!("`sets` needs a name for each of the {count} parameters, with \"\" for one to ignore");
        require(sets.is_empty() || sets.len() == count, path, &message)?;
        for (position, name) in row.set_by_parameters() {
            self.check_setting(&format!("{path}/sets/{position}"), name)?;
        }
        self.check_values(&format!("{path}/also"), &row.also)?;
        row.also.keys().chain(&row.rescales).try_for_each(|name| self.check_setting(path, name))?;
        let selectors = row.header().matches("<n>").count() + sets.iter().filter(|name| *name == CHANNEL).count();
        let is_clear = selectors == 1 || (selectors == 0 && self.channels.len() == 1);
        let message = "a row with effects must name its channel once: <n> in the header, or \"channel\" in `sets`";
        require(is_clear || !row.has_effects(), path, message)
    }

    fn check_tool(&self, path: &str, tool: &Tool) -> Checked {
        require(!tool.send.is_empty() || !tool.read.is_empty(), path, "a tool needs `send` or `read`")?;
        for (position, name) in tool.read.iter().enumerate() {
            self.quantity(&format!("{path}/read/{position}"), name)?;
        }
        let known = || tool.arguments.keys().map(String::as_str).chain(["n", CHANNEL]);
        for (position, template) in tool.send.iter().enumerate() {
            if let Some(wrong) = placeholders(template).find(|name| known().all(|known| known != *name)) {
                return Err(unknown(&format!("{path}/send/{position}"), "argument", wrong, known()));
            }
        }
        tool.arguments.iter().try_for_each(|(name, argument)| {
            let path = format!("{path}/arguments/{name}");
            require(is_name(name, '_'), &path, "an argument's name is a-z, 0-9 and `_`, and not `n` or `channel`")?;
            let is_used = tool.send.iter().flat_map(|template| placeholders(template)).any(|used| used == name);
            require(is_used, &path, &format!("no command in `send` holds {{{name}}}"))?;
            let is_choice = argument.kind == ArgumentType::Choice;
            require(is_choice != argument.choices.is_empty(), &path, "`choices` and `type = \"choice\"` go together")?;
            check_range(&path, argument.min, argument.max)
        })
    }
}
