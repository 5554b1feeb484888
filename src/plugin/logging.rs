//! Logs as the JSON lines that the client reads from a plugin's stderr and merges into its own log.

use std::fmt::Debug;
use std::io::Write;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

pub fn start() {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let level = variable("TF_LOG_PROVIDER").or_else(|| variable("TF_LOG")).map_or(LevelFilter::OFF, level);
    // Only our own crates' events: those of the AWS SDK and of HTTP/2 hold credentials and user data.
    let ours = Targets::new().with_target("gpufleet_", level);
    // This fails only when the program has already chosen where its logs go.
    let _ =
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(JsonLines));
}

/// As in the clients, `JSON` and any other word mean everything.
fn level(name: String) -> LevelFilter {
    match name.trim().to_ascii_uppercase().as_str() {
        "OFF" => LevelFilter::OFF,
        "ERROR" => LevelFilter::ERROR,
        "WARN" => LevelFilter::WARN,
        "INFO" => LevelFilter::INFO,
        "DEBUG" => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    }
}

struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(Map::new());
        event.record(&mut line);
        line.set("@level", event.metadata().level().as_str().to_ascii_lowercase());
        line.set("@module", event.metadata().target().to_owned());
        line.set("@timestamp", format!("{:.6}", jiff::Timestamp::now()));
        // A closed pipe must not disturb the work that is being logged.
        let _ = std::io::stderr().write_all(format!("{}\n", Value::Object(line.0)).as_bytes());
    }
}

struct Line(Map<String, Value>);

impl Line {
    fn set(&mut self, key: &str, text: String) {
        self.0.insert(if key == "message" { "@message" } else { key }.to_owned(), text.into());
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field.name(), format!("{value:?}"));
    }
}
