//! Typed access to HCL attributes, with mistakes that know their place.

use hcl::edit::Span;
use hcl::edit::expr::{Expression, ObjectKey};
use hcl::edit::structure::{Attribute, Block};

use super::spelling::{MAX_NAME_BYTES, decimal, nearest, quoted};

/// Far above any real count, size or price, and low enough that products stay finite.
const MAX_NUMBER: f64 = 1_000_000.0;

#[derive(Debug)]
pub(super) struct Mistake {
    /// In bytes from the start of the text.
    pub offset: usize,
    pub cause: String,
    pub remedy: String,
}

impl Mistake {
    pub fn at(offset: usize, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { offset, cause: cause.into(), remedy: remedy.into() }
    }

    /// `what` is a kind of word, such as "attribute".
    pub fn unknown(offset: usize, what: &str, word: &str, allowed: &[&str]) -> Self {
        let remedy = match nearest(&word.to_lowercase(), allowed.iter().map(|name| (name, name))).first() {
            Some(name) => format!("Did you mean `{name}`?"),
            None => format!("Use one of: {}.", allowed.join(", ")),
        };
        Self::at(offset, format!("unknown {what} {}", quoted(word)), remedy)
    }
}

pub(super) fn offset_of(node: &impl Span) -> usize {
    node.span().map_or(0, |span| span.start)
}

pub(super) fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.contains(char::is_alphanumeric) && !text.contains(char::is_control)
}

/// An attribute, or an entry of an object.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub key: &'a str,
    pub offset: usize,
    value: &'a Expression,
}

impl<'a> Field<'a> {
    pub fn of(attribute: &'a Attribute) -> Self {
        Self { key: attribute.key.as_str(), offset: offset_of(attribute), value: &attribute.value }
    }

    pub fn must_be(&self, kind: &str, example: &str) -> Mistake {
        let cause = format!("{} must be {kind}", quoted(self.key));
        Mistake::at(self.offset, cause, format!("Write a plain value such as {example}."))
    }

    pub fn text(&self) -> Result<String, Mistake> {
        let text = self.value.as_str().map(str::trim).filter(|text| is_name(text));
        text.map(str::to_owned)
            .ok_or_else(|| self.must_be("a name of up to 256 bytes, in quotes", "\"H100\""))
    }

    pub fn flag(&self) -> Result<bool, Mistake> {
        let flag = self.value.as_bool().or_else(|| self.value.as_str()?.to_lowercase().parse().ok());
        flag.ok_or_else(|| self.must_be("true or false", "true"))
    }

    /// Terraform takes a quoted number for a number, so people write them.
    pub fn number(&self) -> Option<f64> {
        let number = self.value.as_number().and_then(|number| number.as_f64());
        number.or_else(|| decimal(self.value.as_str()?)).filter(|number| (0.0..=MAX_NUMBER).contains(number))
    }

    pub fn positive(&self) -> Result<f64, Mistake> {
        let number = self.number().filter(|number| *number > 0.0);
        number.ok_or_else(|| self.must_be("a number above 0, up to 1000000", "24 or 8.6"))
    }

    pub fn whole(&self, least: u32) -> Result<u32, Mistake> {
        let number = self.number().filter(|number| number.fract() == 0.0 && *number >= f64::from(least));
        let mistake = || self.must_be(&format!("a whole number from {least} to 1000000"), "8");
        number.map(|number| number as u32).ok_or_else(mistake)
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Mistake> {
        let text = self.value.as_str().unwrap_or_default().trim();
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<String> = choices.iter().map(|(name, _)| quoted(name)).collect();
            Mistake::at(
                self.offset,
                format!("{} has an unknown value", quoted(self.key)),
                format!("Use {}.", names.join(" or ")),
            )
        })
    }

    /// A day or a month.
    pub fn date(&self) -> Result<String, Mistake> {
        let text = self.value.as_str().unwrap_or_default();
        let day = if text.len() == "2026-07".len() { format!("{text}-01") } else { text.to_owned() };
        let is_date = day.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == day);
        is_date
            .then(|| text.to_owned())
            .ok_or_else(|| self.must_be("a date", "\"2026-07-20\" or \"2026-07\""))
    }

    /// The items of a list, or the value itself.
    pub fn items(&self) -> Vec<Field<'a>> {
        let item = |value| Field { key: self.key, offset: offset_of(value).max(self.offset), value };
        self.value.as_array().map_or_else(|| vec![*self], |items| items.iter().map(item).collect())
    }

    pub fn entries(&self) -> Result<Vec<Field<'a>>, Mistake> {
        let mistake = || self.must_be("a map with names for keys", "{ \"name\" = ... }");
        let entry = |(key, value): (&'a ObjectKey, &'a hcl::edit::expr::ObjectValue)| {
            let key = match key {
                ObjectKey::Ident(name) => Some(name.as_str()),
                ObjectKey::Expression(expression) => expression.as_str().map(str::trim),
            };
            let key = key.filter(|key| is_name(key)).ok_or_else(mistake)?;
            Ok(Field { key, offset: offset_of(value.expr()).max(self.offset), value: value.expr() })
        };
        self.value.as_object().ok_or_else(mistake)?.iter().map(entry).collect()
    }
}

/// The attributes of one block or object. Those that nobody asks for are mistakes.
pub(super) struct Fields<'a> {
    unread: Vec<Field<'a>>,
    allowed: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn new(unread: Vec<Field<'a>>) -> Self {
        Self { unread, allowed: Vec::new() }
    }

    pub fn of(block: &'a Block) -> Result<Self, Mistake> {
        if let Some(inner) = block.body.blocks().next() {
            let cause = format!("{} is written as a block inside a block", quoted(inner.ident.as_str()));
            return Err(Mistake::at(
                offset_of(inner),
                cause,
                "Write it with `=`, or close the block above it.",
            ));
        }
        Ok(Self::new(block.body.attributes().map(Field::of).collect()))
    }

    pub fn take(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.allowed.push(key);
        let position = self.unread.iter().position(|field| field.key.eq_ignore_ascii_case(key))?;
        Some(self.unread.remove(position))
    }

    /// Overwrites `slot` only when the attribute is there.
    pub fn read<T>(
        &mut self,
        key: &'static str,
        slot: &mut Option<T>,
        convert: impl FnOnce(&Field<'a>) -> Result<T, Mistake>,
    ) -> Result<(), Mistake> {
        if let Some(field) = self.take(key) {
            *slot = Some(convert(&field)?);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Mistake> {
        let Some(field) = self.unread.first() else { return Ok(()) };
        if self.allowed.iter().any(|key| key.eq_ignore_ascii_case(field.key)) {
            return Err(Mistake::at(
                field.offset,
                format!("{} is set twice", quoted(field.key)),
                "Remove one.",
            ));
        }
        Err(Mistake::unknown(field.offset, "attribute", field.key, &self.allowed))
    }
}
