//! The AWS regions that a plan's provider blocks name, for fleets that have no `location`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::sparse::{Matters, Sifted, fits, member, members};

#[derive(Default, Deserialize)]
pub struct Configuration<'a> {
    #[serde(borrow, default)]
    provider_config: Sifted<Provider<'a>>,
}

#[derive(Deserialize)]
struct Provider<'a> {
    full_name: Option<String>,
    module_address: Option<IgnoredAny>,
    #[serde(borrow)]
    expressions: Option<&'a RawValue>,
}

impl Matters for Provider<'_> {
    fn matters(&self) -> bool {
        // A module that inherits its provider may be listed too.
        let is_own = self.module_address.is_none() || self.expressions.is_some();
        is_own && self.full_name.as_ref().is_some_and(|name| name.ends_with("/gpu"))
    }
}

impl Configuration<'_> {
    /// Those of all the provider's aliases. None when any is left to the environment or to an expression
    /// that the plan holds no value for. An expression is a constant, or refers to one variable.
    pub fn aws_regions(&self, variables: Option<&RawValue>) -> Option<BTreeSet<String>> {
        let (mut all, mut names) = (BTreeSet::new(), BTreeSet::new());
        for block in &self.provider_config.0 {
            let expression = tree(member(member(block.expressions?, "aws")?, "regions")?)?;
            match expression["references"].as_array().map(Vec::as_slice) {
                None => all.extend(texts(&expression["constant_value"])?),
                Some([only]) if block.module_address.is_none() => {
                    names.insert(only.as_str()?.strip_prefix("var.")?.to_owned());
                }
                Some(_) => return None,
            }
        }
        let variables = variables.map(|all| members(all, |name| names.contains(name))).unwrap_or_default();
        for name in &names {
            all.extend(texts(&tree(member(variables.get(name)?, "value")?)?)?);
        }
        (!all.is_empty()).then_some(all)
    }
}

fn tree(raw: &RawValue) -> Option<Json> {
    serde_json::from_str(Some(raw.get()).filter(|text| fits(text))?).ok()
}

fn texts(value: &Json) -> Option<Vec<String>> {
    let elements = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    elements.iter().map(|text| Some(text.as_str()?.trim().to_ascii_lowercase())).collect()
}
