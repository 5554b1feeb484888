//! Runs the real planner and executor through seeded stories, in virtual time, against clouds in memory.
//!
//! `GPUFLEET_SEEDS=17` replays one seed and prints its trace. `GPUFLEET_SEEDS=0..100000` runs a range:
//!
//! ```text
//! GPUFLEET_SEEDS=0..100000 cargo test --release -p gpufleet-engine --test simulation seeds_keep -- --nocapture
//! ```

mod belongings;
mod changes;
mod checker;
mod client;
mod cloud;
mod config;
mod dice;
mod geography;
mod history;
mod line;
mod pinned;
mod renewal;
mod spite;
mod story;
mod weather;
mod world;

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Mutex;
use std::thread;

use futures::FutureExt;
use itertools::Itertools;

use self::checker::{Verdict, Violation};
use self::history::History;
use self::line::Sabotage;

const USUAL_SEEDS: Range<u64> = 0..300;

/// Unoptimised futures are large.
const STACK_BYTES: usize = 16 << 20;

/// Begins a history in virtual time, and has `tell` carry it on. Needs a stack of [`STACK_BYTES`].
fn play(
    begin: impl FnOnce() -> History,
    tell: impl AsyncFnOnce(&mut History) -> Verdict,
) -> (Verdict, History) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut history = begin();
        let verdict = AssertUnwindSafe(tell(&mut history)).catch_unwind().await;
        let panicked = |_| Err(Violation { rule: "nothing panics", detail: "see above".to_owned() });
        (verdict.unwrap_or_else(panicked), history)
    })
}

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> (Verdict, History) {
    play(|| story::beginning(seed, sabotage), async |history| story::tell(seed, history).await)
}

/// What `work` gives for each seed, in their order, using every core.
fn spread<T: Send>(
    seeds: impl Iterator<Item = u64> + Send,
    work: impl Fn(u64) -> Option<T> + Sync,
) -> Vec<(u64, T)> {
    let (seeds, results) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    let worker = || {
        while let Some(seed) = next() {
            let result = work(seed);
            results.lock().unwrap().extend(result.map(|result| (seed, result)));
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker).unwrap();
        }
    });
    results.into_inner().unwrap().into_iter().sorted_by_key(|(seed, _)| *seed).collect()
}

fn trace(seed: u64) -> String {
    spread(seed..=seed, |seed| Some(simulate(seed, None).1.trace())).remove(0).1
}

fn assert_all_pass(seeds: impl Iterator<Item = u64> + Send) {
    let failures = spread(seeds, |seed| simulate(seed, None).0.err());
    let Some((first, _)) = failures.first() else { return };
    let lines =
        failures.iter().map(|(seed, it)| format!("seed {seed} breaks \"{}\": {}", it.rule, it.detail));
    panic!(
        "{}\n\n{}\n\n{} failed. The trace above is the first one's. Replay it with GPUFLEET_SEEDS={first}",
        trace(*first),
        lines.format("\n"),
        failures.len()
    );
}

#[test]
fn seeds_keep_the_rules() {
    let number = |text: &str| {
        text.trim().parse::<u64>().expect("GPUFLEET_SEEDS is a seed or a range, such as 0..1000")
    };
    let seeds = std::env::var("GPUFLEET_SEEDS").map_or(USUAL_SEEDS, |text| match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    });
    assert!(!seeds.is_empty(), "GPUFLEET_SEEDS holds no seed");
    assert_all_pass(seeds.clone());
    match seeds.end - seeds.start {
        1 => println!("{}", trace(seeds.start)),
        count => println!("{count} seeds passed"),
    }
}

#[test]
fn a_seed_always_tells_the_same_story() {
    let differing = spread(0..30, |seed| {
        (simulate(seed, None).1.trace() != simulate(seed, None).1.trace()).then_some(())
    });
    assert_eq!(differing, []);
}

/// Some seed that passes as it is must break `rule` under the sabotage.
fn assert_noticed(sabotage: Sabotage, rule: &str) {
    let notices = |seed| {
        let violation = simulate(seed, Some(sabotage)).0.err().filter(|violation| violation.rule == rule)?;
        simulate(seed, None).0.is_ok().then_some(violation)
    };
    let first = (0..10 * USUAL_SEEDS.end)
        .step_by(4)
        .find_map(|start| spread(start..start + 4, notices).into_iter().next());
    println!("{sabotage:?}: {:?}", first.expect("the checker noticed nothing"));
}

#[test]
fn the_checker_fails_without_recovery() {
    assert_noticed(Sabotage::Recovery, checker::NEVER_LOSE);
}

#[test]
fn the_checker_fails_without_token_reuse() {
    assert_noticed(Sabotage::TokenReuse, checker::NEVER_OVERSPEND);
}

#[test]
fn the_checker_fails_without_undo() {
    assert_noticed(Sabotage::Undo, checker::NEVER_LOSE);
}

#[test]
fn the_checker_fails_without_checks_of_references() {
    assert_noticed(Sabotage::References, checker::CHECK_FIRST);
}

#[test]
fn the_checker_fails_without_seniority() {
    assert_noticed(Sabotage::Seniority, checker::HELD_OUTRANKS_FOUND);
}

#[test]
fn the_checker_fails_without_a_fresh_look() {
    assert_noticed(Sabotage::Freshness, checker::PLANNED_WORLD);
}

#[test]
fn the_checker_fails_without_draining() {
    assert_noticed(Sabotage::Draining, checker::DRAIN_FIRST);
}

#[test]
fn the_checker_fails_without_verdicts() {
    assert_noticed(Sabotage::Verdicts, checker::KEEP_READY);
}
