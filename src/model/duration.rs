//! Durations as users write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::text::printable;

const LONGEST: Duration = Duration::from_hours(366 * 24);

/// Reads `90s`, `15m`, `1h30m` or `2d`. The error is a whole sentence.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span = text.trim().to_ascii_lowercase().parse::<Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    match signed.ok().and_then(|signed| Duration::try_from(signed).ok()) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(format!("\"{}\" is longer than the limit of 366 days.", printable(text))),
        None => Err(format!(
            "\"{}\" is not a duration. Write one such as \"90s\", \"15m\" or \"1h30m\".",
            printable(text)
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn refuses_what_is_ambiguous_negative_or_too_long() {
        for text in ["", "15", "-5m", "5m ago", "1mo", "9000h", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        assert_eq!(parse_duration("0s"), Ok(Duration::ZERO));
        assert_eq!(parse_duration(" 1.5H "), Ok(Duration::from_mins(90)));
        assert_eq!(parse_duration("2d"), Ok(Duration::from_hours(48)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn adds_up_its_parts(hours in 0..5000u64, minutes in 0..500u64, seconds in 0..500u64) {
            let expected = Duration::from_secs(hours * 3600 + minutes * 60 + seconds);
            prop_assert_eq!(parse_duration(&format!("{hours}h{minutes}m{seconds}s")), Ok(expected));
        }

        #[test]
        fn any_text_is_read_or_quoted_safely(text in "\\PC{0,12}|[0-9]{0,25}[a-z.\u{1b}-]{0,3}[0-9]{0,25}[hmsdw]") {
            match parse_duration(&text) {
                Ok(duration) => prop_assert!(duration <= LONGEST),
                Err(message) => prop_assert!(!message.contains(char::is_control)),
            }
        }
    }
}
