//! Answers on disk, in one file for each account. Writers take turns, and replace the file as a whole.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use model::catalog::CloudName;
use model::text::{decode, printable};
use serde::{Deserialize, Serialize};

use super::{Finding, Status};

/// It is in the folder's name too, so that releases with different formats leave each other's files alone.
const VERSION: u32 = 1;
const MOST_FINDINGS: usize = 10_000;
const MOST_BYTES: u64 = 32 << 20;
const LOCK_ATTEMPTS: u32 = 500;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Contents<Entry> {
    version: u32,
    answers: Vec<Entry>,
}

impl Cache {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.join(format!("probes-v{VERSION}")) }
    }

    /// In `GPUFLEET_CACHE_DIR`, or the user's cache folder. None when there is no home.
    pub fn of_user() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let usual = || {
            let platform = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" });
            let in_home = || Some(variable("HOME")?.join(".cache"));
            Some(platform.filter(|folder| folder.is_absolute()).or_else(in_home)?.join("gpufleet"))
        };
        variable("GPUFLEET_CACHE_DIR").or_else(usual).map(|folder| Self::in_folder(&folder))
    }

    pub(crate) fn exists(&self) -> bool {
        self.folder.is_dir()
    }

    pub(crate) fn of(&self, cloud: CloudName, account: &str) -> AccountCache {
        let name: String = form_urlencoded::byte_serialize(account.as_bytes()).collect();
        AccountCache { folder: self.folder.clone(), file: self.folder.join(format!("{cloud}-{name}.json")) }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct AccountCache {
    folder: PathBuf,
    file: PathBuf,
}

impl AccountCache {
    /// What is missing or damaged is left out, and the next write mends the file.
    pub fn read(&self) -> Vec<Finding> {
        let mut bytes = Vec::new();
        if self.file.is_file() {
            let _ = File::open(&self.file).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
        }
        let contents = serde_json::from_str::<Contents<serde_json::Value>>(&decode(&bytes)).ok();
        let entries =
            contents.filter(|contents| contents.version == VERSION).map(|contents| contents.answers);
        let findings = entries.into_iter().flatten().filter_map(|entry| Finding::deserialize(entry).ok());
        findings.map(|finding| Finding { detail: printable(&finding.detail), ..finding }).collect()
    }

    /// The error is a whole sentence.
    pub async fn add(&self, findings: Vec<Finding>, now: Timestamp) -> Result<(), String> {
        let cache = self.clone();
        let written = tokio::task::spawn_blocking(move || cache.write(findings, now)).await;
        written.unwrap_or_else(|error| Err(io::Error::other(error))).map_err(|error| {
            format!(
                "Answers could not be saved in {}: {error}. The next probe will ask, and pay, again. Set \
                 GPUFLEET_CACHE_DIR to a folder that can be written.",
                printable(&self.folder.to_string_lossy())
            )
        })
    }

    fn write(&self, findings: Vec<Finding>, now: Timestamp) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let _lock = self.lock()?;
        let mut known = self.read();
        // One from the future would outrank every true answer.
        known.retain(|finding| finding.is_fresh(now, Duration::MAX));
        known.extend(findings);
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec(&Contents { version: VERSION, answers: latest(known) })?)?;
        draft.persist(&self.file).map(drop).map_err(|error| error.error)
    }

    fn lock(&self) -> io::Result<File> {
        let file = File::options().create(true).append(true).open(self.file.with_extension("lock"))?;
        for _ in 0..LOCK_ATTEMPTS {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                // Where the file system has no locks, the worst outcome is a lost answer.
                Ok(()) | Err(TryLockError::Error(_)) => return Ok(file),
            }
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "another process keeps it locked"))
    }
}

/// Drops what a later finding replaces or contradicts, so that the rest agree. Of two with the same time,
/// the one further down is the later.
pub(crate) fn latest(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.reverse();
    // A failure to ask says nothing, so it replaces nothing but another.
    findings.sort_by_key(|finding| (finding.status == Status::Error, Reverse(finding.checked_at)));
    let mut by_subject: HashMap<_, Vec<&Finding>> = HashMap::new();
    let mut kept = Vec::new();
    for finding in &findings {
        let later = by_subject.entry(finding.subject()).or_default();
        let overrules = |later: &&Finding| {
            later.node_count == finding.node_count
                || (later.status != finding.status && later.settles(finding.node_count))
        };
        if !later.iter().any(overrules) {
            later.push(finding);
            kept.push(finding.clone());
        }
    }
    // A region that could not be listed has since answered zone by zone.
    let has_zones = |whole: &Finding| {
        findings.iter().any(|part| {
            part.zone.is_some()
                && (&part.region, &part.instance_type) == (&whole.region, &whole.instance_type)
                && part.checked_at >= whole.checked_at
        })
    };
    kept.retain(|finding| finding.zone.is_some() || !has_zones(finding));
    kept.truncate(MOST_FINDINGS);
    kept.reverse();
    kept
}
