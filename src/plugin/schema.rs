//! Short ways to write a schema. Descriptions are Markdown.

use tf_provider::schema::AttributeConstraint::{Computed, Optional, Required};
use tf_provider::schema::{Attribute, AttributeType, Block, Description, NestedBlock, Schema};

pub fn string() -> AttributeType {
    AttributeType::String
}

pub fn number() -> AttributeType {
    AttributeType::Number
}

pub fn boolean() -> AttributeType {
    AttributeType::Bool
}

pub fn list(element: AttributeType) -> AttributeType {
    AttributeType::List(Box::new(element))
}

pub fn set(element: AttributeType) -> AttributeType {
    AttributeType::Set(Box::new(element))
}

pub fn map(element: AttributeType) -> AttributeType {
    AttributeType::Map(Box::new(element))
}

pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, AttributeType)>) -> AttributeType {
    AttributeType::Object(members.into_iter().map(|(name, member)| (name.to_owned(), member)).collect())
}

/// Starts an empty block.
pub fn block(description: &str) -> BlockBuilder {
    BlockBuilder(Block { description: Description::markdown(description), ..Block::default() })
}

#[derive(Clone)]
#[must_use]
pub struct BlockBuilder(Block);

impl BlockBuilder {
    pub fn required(self, name: &str, of: AttributeType, description: &str) -> Self {
        self.with(name, of, description, Attribute { constraint: Required, ..Attribute::default() })
    }

    pub fn optional(self, name: &str, of: AttributeType, description: &str) -> Self {
        self.with(name, of, description, Attribute { constraint: Optional, ..Attribute::default() })
    }

    pub fn computed(self, name: &str, of: AttributeType, description: &str) -> Self {
        self.with(name, of, description, Attribute { constraint: Computed, ..Attribute::default() })
    }

    /// An optional attribute that the client never shows.
    pub fn sensitive(self, name: &str, of: AttributeType, description: &str) -> Self {
        let kind = Attribute { constraint: Optional, sensitive: true, ..Attribute::default() };
        self.with(name, of, description, kind)
    }

    /// A block that is given once or not at all. Its value is an object or null.
    pub fn single(mut self, name: &str, nested: BlockBuilder) -> Self {
        self.0.blocks.insert(name.to_owned(), NestedBlock::Single(nested.0));
        self
    }

    /// A block that is given any number of times. Its value is a list.
    pub fn repeated(mut self, name: &str, nested: BlockBuilder) -> Self {
        self.0.blocks.insert(name.to_owned(), NestedBlock::List(nested.0));
        self
    }

    pub fn schema(self, version: i64) -> Schema {
        Schema { version, block: self.0 }
    }

    fn with(mut self, name: &str, of: AttributeType, description: &str, kind: Attribute) -> Self {
        let attribute = Attribute { attr_type: of, description: Description::markdown(description), ..kind };
        self.0.attributes.insert(name.to_owned(), attribute);
        self
    }
}
