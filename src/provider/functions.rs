//! The provider's functions. A client calls them on an unconfigured provider, so they know the built-in catalog alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::catalog::{Catalog, parse_accelerators};
use model::text::{printable, unmarked};
use plugin::schema::{map, number};
use plugin::{Function, Outcome, Value, ValueExt};
use tf_provider::Diagnostic;
use tf_provider::schema::{AttributeType, Description, FunctionSchema, Parameter, Type};

use super::hardware::hardware_type;

/// Longer than any type's name, and short enough to compare with all of them.
const LONGEST_COMPARED: usize = 64;
const MOST_TYPING_ERRORS: usize = 3;

pub fn all() -> BTreeMap<&'static str, Arc<dyn Function>> {
    let instance_type = OfText {
        summary: "The hardware of an instance type",
        description: "Returns the built-in catalog's hardware object for an AWS instance type or an OCI shape. It \
                      needs no credentials, and does not see `catalog_files`.",
        parameter: ("name", "Such as `p5.48xlarge` or `BM.GPU.H100.8`, in any letter case."),
        returns: hardware_type,
        compute: instance_type,
    };
    let accelerators = OfText {
        summary: "An accelerator map from a short spec",
        description: "Turns a spec, as SkyPilot and dstack users write it, into a value for `accelerators`. It needs \
                      no credentials. A model that the catalog lacks stays as written.",
        parameter: (
            "spec",
            "`NAME[:MEMORY][:COUNT]`, such as `H100:8` or `A100:80GB:8`. The count defaults to 1.",
        ),
        returns: || map(number()),
        compute: |spec| Ok(Value::of(&parse_accelerators(spec).map_err(|error| error.to_string())?)),
    };
    BTreeMap::from([
        ("accelerators", Arc::new(accelerators) as Arc<dyn Function>),
        ("instance_type", Arc::new(instance_type)),
    ])
}

/// A function of one string.
struct OfText {
    summary: &'static str,
    description: &'static str,
    /// Its name and description.
    parameter: (&'static str, &'static str),
    returns: fn() -> AttributeType,
    compute: fn(&str) -> Result<Value, String>,
}

impl Function for OfText {
    fn schema(&self) -> FunctionSchema {
        let (name, description) = self.parameter;
        FunctionSchema {
            parameters: vec![Parameter {
                name: name.to_owned(),
                param_type: Type::String,
                description: Description::markdown(description),
                ..Parameter::default()
            }],
            return_type: plain_type(&(self.returns)()),
            summary: self.summary.to_owned(),
            description: Description::markdown(self.description),
            ..FunctionSchema::default()
        }
    }

    fn call(&self, arguments: Vec<Value>) -> Outcome<Value> {
        let argument = arguments.first().map(ValueExt::to_json).unwrap_or_default();
        let text = unmarked(argument.as_str().unwrap_or_default()).trim();
        // The client adds a full stop of its own.
        (self.compute)(text)
            .map_err(|detail| Diagnostic::function(0, detail.trim_end_matches('.').to_owned()))
    }
}

fn instance_type(name: &str) -> Result<Value, String> {
    let catalog = Catalog::builtin();
    catalog.instance_type(name).map(Value::of).ok_or_else(|| {
        let written: String = name.to_lowercase().chars().take(LONGEST_COMPARED).collect();
        let distances = (catalog.instance_types().iter())
            .map(|known| (strsim::damerau_levenshtein(&written, &known.name.to_lowercase()), &known.name));
        let nearest = distances.min().filter(|(distance, _)| *distance <= MOST_TYPING_ERRORS);
        format!(
            "The built-in catalog has no type \"{}\".{} `gpufleet types` lists it, and the data source \
             `gpu_instance_types` knows the clouds' own lists.",
            printable(name),
            nearest.map(|(_, name)| format!(" Did you mean {name}?")).unwrap_or_default()
        )
    })
}

/// Functions and attributes describe their types with different enums.
fn plain_type(of: &AttributeType) -> Type {
    match of {
        AttributeType::String => Type::String,
        AttributeType::Number => Type::Number,
        AttributeType::Bool => Type::Bool,
        AttributeType::Map(element) => Type::Map(Box::new(plain_type(element))),
        AttributeType::Object(members) => {
            Type::Object(members.iter().map(|(name, member)| (name.clone(), plain_type(member))).collect())
        }
        _ => Type::Any,
    }
}
