//! Runs the dashboard's probes within one budget, and keeps what they found.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use engine::offers::{Location, Selection};
use engine::probe::{Allowance, Answer, Controls, Event, Method, ProbeError, Question, probe, remembered};
use engine::survey::Clouds;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use itertools::Itertools;
use model::cloud::{CloudResult, Site};
use model::money::Money;
use parking_lot::{Mutex, MutexGuard};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::known::Known;
use super::log;
use super::refusal::Refusal;

const MOST_IN_FLIGHT: usize = 32;

pub struct Settings {
    pub sites: Vec<Site>,
    pub stale_after: Duration,
    pub refresh_every: Option<Duration>,
    pub hourly_budget: Money,
    /// Probes are then free, so it sweeps once unasked.
    pub is_sandbox: bool,
}

pub struct Board {
    pub(super) clouds: Clouds,
    pub(super) settings: Settings,
    pub(super) budget: Allowance,
    pub(super) stop: CancellationToken,
    pub(super) tasks: TaskTracker,
    memory: Mutex<Memory>,
}

type Outcome = Result<Arc<Answer>, Refusal>;
/// An instance type in lower case, and where it is asked about.
type Wanted = (String, Vec<Site>);

#[derive(Default)]
pub(super) struct Memory {
    /// With what the cache does not keep, or could not.
    known: Known,
    in_flight: HashMap<Wanted, (Shared<BoxFuture<'static, Outcome>>, AbortHandle)>,
    pub is_sweeping: bool,
    /// What went wrong in the last sweep.
    pub problem: Option<String>,
}

impl Memory {
    pub fn is_probing(&self, instance_type: &str, site: &Site) -> bool {
        self.in_flight
            .keys()
            .any(|(name, sites)| name.eq_ignore_ascii_case(instance_type) && sites.contains(site))
    }
}

impl Board {
    /// Fails when the clouds cannot say whose account this is.
    pub async fn open(clouds: Clouds, settings: Settings) -> CloudResult<Self> {
        let board = Self {
            budget: Allowance::per(settings.hourly_budget, Duration::from_hours(1)),
            clouds,
            settings,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            memory: Mutex::default(),
        };
        board.known().await?;
        Ok(board)
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        let mut memory = self.memory.lock();
        memory.in_flight.retain(|_, (_, task)| !task.is_finished());
        memory
    }

    /// Reads the cache each time, since the command and the provider write to it too.
    pub(super) async fn known(&self) -> CloudResult<Known> {
        let cloud_names = self.settings.sites.iter().map(|site| site.cloud).collect_vec();
        let cached = remembered(&self.clouds, &cloud_names).await?;
        let mut known = self.memory().known.clone();
        cached.into_iter().filter(|finding| finding.node_count == 1).for_each(|finding| known.add(finding));
        Ok(known)
    }

    /// To be run to its end in one of [`Self::tasks`].
    pub(super) async fn ask(
        &self,
        selection: Selection,
        sites: &[Site],
        method: Method,
        max_age: Duration,
    ) -> Result<Answer, ProbeError> {
        let locations = sites.iter().map(Location::of).collect();
        let max_cost = self.budget.limit();
        let question = Question { locations, max_age, max_cost, ..Question::new(selection, method) };
        let progress = |event: Event<'_>| {
            if let Event::Found(finding) = event {
                self.memory().known.add(finding.clone());
            }
        };
        let controls = Controls { cancel: &self.stop, allowance: Some(&self.budget), progress: &progress };
        let answer = Box::pin(probe(&self.clouds, &question, controls)).await?;
        answer.warnings.iter().for_each(log);
        Ok(answer)
    }

    /// Joins an identical probe that is in flight. The probe outlives a caller who hangs up.
    pub(super) fn probe(
        self: &Arc<Self>,
        instance_type: &str,
        sites: &[Site],
        caller: String,
    ) -> Result<impl Future<Output = Outcome> + use<>, Refusal> {
        let wanted = (instance_type.to_ascii_lowercase(), sites.to_vec());
        let mut memory = self.memory();
        if let Some((outcome, _)) = memory.in_flight.get(&wanted) {
            log(format_args!("{caller} joins the probe of {instance_type}."));
            return Ok(outcome.clone());
        }
        if memory.in_flight.len() >= MOST_IN_FLIGHT {
            let text =
                format!("{MOST_IN_FLIGHT} probes are in flight, which is the limit. Try again shortly.");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, text));
        }
        let (board, name, sites) = (Arc::clone(self), instance_type.to_owned(), sites.to_vec());
        let task = self.tasks.spawn(async move {
            let selection = Selection { instance_types: vec![name.clone()], ..Selection::default() };
            let answer = board.ask(selection, &sites, Method::Reserve, Duration::ZERO).await?;
            log(format_args!("{caller} probed {name}, for about {}.", answer.cost));
            Ok(Arc::new(answer))
        });
        let handle = task.abort_handle();
        let failed = |_| {
            Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "The probe failed. See the dashboard's log."))
        };
        let outcome = task.map(move |joined| joined.unwrap_or_else(failed)).boxed().shared();
        memory.in_flight.insert(wanted, (outcome.clone(), handle));
        Ok(outcome)
    }

    pub(super) async fn settle(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
