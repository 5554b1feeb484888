//! Pages and sort orders of lists.

use serde_json::Value;

use super::refusal::{Answer, Checked, Refusal, Success, require};
use super::state::Api;
use super::wire::Request;
use crate::clock::Millis;

const DEFAULT_LIMIT: u64 = 100;

pub struct Sort {
    pub by_name: bool,
    pub descending: bool,
}

impl Sort {
    pub fn read(request: &Request) -> Checked<Self> {
        let (by, order) = (request.query("sortBy"), request.query("sortOrder"));
        require(matches!(by, None | Some("TIMECREATED" | "DISPLAYNAME")), "Invalid sortBy")?;
        require(matches!(order, None | Some("ASC" | "DESC")), "Invalid sortOrder")?;
        let by_name = by == Some("DISPLAYNAME");
        Ok(Self { by_name, descending: order.map_or(!by_name, |order| order == "DESC") })
    }

    pub fn apply<'a, T>(&self, items: &mut [T], key: impl Fn(&T) -> (&'a String, Millis)) {
        items.sort_by_key(|item| {
            let (name, created) = key(item);
            (self.by_name.then_some(name), created)
        });
        if self.descending {
            items.reverse();
        }
    }
}

impl Api<'_> {
    /// The position at which the asked page starts, and whether its empty forerunner was sent.
    pub fn cursor(&self) -> Checked<(u64, bool)> {
        let Some(token) = self.request.query("page") else { return Ok((0, false)) };
        let read = |prefix| token.strip_prefix(prefix)?.parse::<u64>().ok();
        let cursor = read("next=").map(|at| (at, false)).or_else(|| read("full=").map(|at| (at, true)));
        cursor.ok_or_else(|| Refusal::invalid("Invalid page token"))
    }

    /// One page of items whose positions rise.
    pub fn page<T>(&self, items: impl Iterator<Item = (u64, T)>, describe: impl Fn(T) -> Value) -> Answer {
        let most = if self.request.operation == "ListShapes" { 100 } else { 1000 };
        let limit = self.request.query("limit").map_or(Some(DEFAULT_LIMIT), |limit| limit.parse().ok());
        let limit = limit.filter(|limit| (1..=most).contains(limit));
        let limit = limit.ok_or_else(|| Refusal::invalid(format!("limit must be from 1 to {most}")))?;
        let size = if self.settings.page_size > 0 { limit.min(self.settings.page_size) } else { limit };
        let (start, follows_empty) = self.cursor()?;
        if self.settings.empty_pages && !follows_empty {
            return Ok(Success::json(Value::Array(Vec::new())).with("opc-next-page", format!("full={start}")));
        }
        let mut rest = items.skip_while(|(position, _)| *position < start);
        let mut page =
            Success::json(rest.by_ref().take(size as usize).map(|(_, item)| describe(item)).collect());
        page.headers.extend(rest.next().map(|(position, _)| ("opc-next-page", format!("next={position}"))));
        Ok(page)
    }

    /// One page of a short list.
    pub fn page_of<T>(&self, items: impl IntoIterator<Item = T>, describe: impl Fn(T) -> Value) -> Answer {
        self.page((0..).zip(items), describe)
    }
}
