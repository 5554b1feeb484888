//! EC2 takes no public keys at launch, so they reach cloud-init beside the user's own data.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use itertools::Itertools;
use model::cloud::LaunchSettings;

const BOUNDARY: &str = "==gpu-fleet-7c1f4e0b==";
/// More than 16 KB of gzip can hold, at about a thousand to one.
const MOST_UNPACKED: u64 = 32 << 20;

/// The user's data unchanged, unless there are keys to add.
pub(super) fn compose(settings: &LaunchSettings) -> Option<Vec<u8>> {
    if settings.ssh_public_keys.is_empty() {
        return settings.user_data.clone();
    }
    // JSON is YAML, and keeps a key's comment from being read as structure.
    let keys = serde_json::json!(settings.ssh_public_keys);
    let merge = "list(append)+dict(no_replace,recurse_list)+str()";
    let keys = format!("#cloud-config\nmerge_how: \"{merge}\"\nssh_authorized_keys: {keys}\n");
    let Some(data) = &settings.user_data else { return Some(keys.into_bytes()) };
    // cloud-init does not look for parts inside a compressed part, so the whole is compressed instead.
    let mut unpacked = Vec::new();
    if MultiGzDecoder::new(data.as_slice()).take(MOST_UNPACKED).read_to_end(&mut unpacked).is_err() {
        return Some(multipart(data, &keys));
    }
    let mut packed = Vec::new();
    let whole = multipart(&unpacked, &keys);
    let outcome = GzEncoder::new(whole.as_slice(), Compression::best()).read_to_end(&mut packed);
    Some(if outcome.is_ok() { packed } else { whole })
}

/// The keys come last, so that they are appended to any that the user's own cloud-config lists.
fn multipart(data: &[u8], keys: &str) -> Vec<u8> {
    let parts = [data, keys.as_bytes()].map(|data| format!("--{BOUNDARY}\n{}\n", part(data))).concat();
    let headers = format!("Content-Type: multipart/mixed; boundary=\"{BOUNDARY}\"\nMIME-Version: 1.0");
    format!("{headers}\n\n{parts}--{BOUNDARY}--\n").into_bytes()
}

/// cloud-init tells the kind of a `text/plain` part from its first line.
fn part(data: &[u8]) -> String {
    let text = String::from_utf8_lossy(data);
    let starts =
        |header: &str| text.get(..header.len()).is_some_and(|start| start.eq_ignore_ascii_case(header));
    if starts("Content-Type:") || starts("MIME-Version:") {
        return text.into_owned();
    }
    if text.is_ascii() && !text.contains(BOUNDARY) {
        return format!("Content-Type: text/plain\n\n{text}");
    }
    let lines = data.chunks(57).map(|line| BASE64_STANDARD.encode(line)).join("\n");
    format!("Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: base64\n\n{lines}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_parts_stay_parts_beside_the_keys() {
        let theirs = "Content-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n--B--";
        let (mut packed, mut text) = (Vec::new(), String::new());
        GzEncoder::new(theirs.as_bytes(), Compression::fast()).read_to_end(&mut packed).unwrap();
        let settings = LaunchSettings {
            user_data: Some(packed),
            ssh_public_keys: vec!["k".into()],
            ..LaunchSettings::default()
        };
        MultiGzDecoder::new(compose(&settings).unwrap().as_slice()).read_to_string(&mut text).unwrap();
        assert!(text.contains(&format!("--{BOUNDARY}\n{theirs}\n--{BOUNDARY}\n")), "{text}");
        assert!(text.contains("ssh_authorized_keys: [\"k\"]"));
    }
}
