//! Turns a scenario's bytes into blocks of plain values.

use std::sync::Arc;

use hcl::edit::Span;
use hcl::edit::expr::ForExpr;
use hcl::edit::structure::{Body, Structure};
use hcl::edit::visit::Visit;
use hcl::eval::{Context, Evaluate};

use super::block::{Attribute, Block, Parsed, ScenarioError};

pub const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 8;
const MAX_MINUS_SIGNS: usize = 8;

/// Takes UTF-8, or UTF-16 with a byte order mark.
pub fn parse(bytes: &[u8], file: &str) -> Parsed<Block> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if bytes.len().max(text.len()) > MAX_BYTES {
        return Err(ScenarioError::new(file, None, "a scenario may have at most 1 MiB"));
    }
    if is_malformed || text.contains('\0') {
        return Err(ScenarioError::new(file, None, "this is not UTF-8 or UTF-16 text; save it as UTF-8"));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    check_plain(&text, file)?;
    let body = hcl::edit::parser::parse_body(&text)
        .map_err(|error| ScenarioError::new(file, Some(error.location().line()), error.message()))?;
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let root = Block { file: Arc::from(file), line: 1, ..Block::default() };
    fill(root, body, &line_ends)
}

/// The HCL parser recurses on brackets and operators, so they are bounded before it runs.
fn check_plain(text: &str, file: &str) -> Parsed<()> {
    #[derive(Clone, Copy)]
    enum Within {
        Code,
        Text,
        LineComment,
        BlockComment,
    }
    const PLAIN: &str = "a scenario takes plain values only: no operators, functions, heredocs or templates";
    let (mut within, mut line, mut depth, mut minus_signs) = (Within::Code, 1, 0_usize, 0);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        line += usize::from(character == '\n');
        let refuse = |message: &str| Err(ScenarioError::new(file, Some(line), message));
        match (within, character, characters.peek().copied()) {
            (Within::Code, '"', _) => within = Within::Text,
            (Within::Code, '#', _) | (Within::Code, '/', Some('/')) => within = Within::LineComment,
            (Within::Code, '/', Some('*')) => {
                characters.next();
                within = Within::BlockComment;
            }
            (Within::Code, '{' | '[', _) => depth += 1,
            (Within::Code, '}' | ']', _) => depth = depth.saturating_sub(1),
            (Within::Code, '-', _) => minus_signs += 1,
            (Within::Code, '(' | '?' | '!' | '+' | '*' | '/' | '%' | '<' | '>' | '&' | '|', _)
            | (Within::Code, '=', Some('='))
            | (Within::Text, '$' | '%', Some('{')) => return refuse(PLAIN),
            (Within::Text, '\\', Some('"' | '\\')) => drop(characters.next()),
            (Within::Text, '"', _) | (Within::LineComment, '\n', _) => within = Within::Code,
            (Within::BlockComment, '*', Some('/')) => {
                characters.next();
                within = Within::Code;
            }
            _ => {}
        }
        if depth > MAX_DEPTH {
            return refuse("brackets are nested more than 8 deep");
        }
        if minus_signs > MAX_MINUS_SIGNS {
            return refuse("too many `-` outside quotes; put names and durations in quotes");
        }
    }
    Ok(())
}

/// Finds `for` expressions, whose cost multiplies when they are nested.
struct HasLoop(bool);

impl Visit for HasLoop {
    fn visit_for_expr(&mut self, _: &ForExpr) {
        self.0 = true;
    }
}

fn fill(mut block: Block, body: Body, line_ends: &[usize]) -> Parsed<Block> {
    for structure in body {
        let offset = structure.span().map_or(0, |span| span.start);
        let line = line_ends.partition_point(|end| *end < offset) + 1;
        match structure {
            Structure::Attribute(attribute) => {
                let key = attribute.key.as_str().to_owned();
                let mut has_loop = HasLoop(false);
                has_loop.visit_expr(&attribute.value);
                if has_loop.0 {
                    let message = format!(
                        "`{key}` has a `for` expression, which a scenario does not take; write the values out"
                    );
                    return Err(ScenarioError::new(&block.file, Some(line), &message));
                }
                let value =
                    hcl::Expression::from(attribute.value).evaluate(&Context::new()).map_err(|_| {
                        let message = format!("`{key}` must be a plain value; put text in quotes");
                        ScenarioError::new(&block.file, Some(line), &message)
                    })?;
                block.attributes.insert(key, Attribute { line, value });
            }
            Structure::Block(inner) => {
                let child = Block {
                    file: block.file.clone(),
                    line,
                    name: inner.ident.as_str().to_owned(),
                    labels: inner.labels.iter().map(|label| label.as_str().to_owned()).collect(),
                    ..Block::default()
                };
                block.children.push(fill(child, inner.body, line_ends)?);
            }
        }
    }
    Ok(block)
}
