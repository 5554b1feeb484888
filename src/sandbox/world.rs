//! Everything that a running sandbox knows.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::aws::Aws;
use super::block::{Block, Parsed};
use super::calls::CallLog;
use super::clock;
use super::faults::Fault;
use super::oci::Oci;
use super::scenario::{Scenario, check_version};

#[derive(Default)]
pub struct World {
    pub aws: Aws,
    pub oci: Oci,
    pub faults: Vec<Fault>,
    pub calls: CallLog,
}

/// What `GET /_sandbox/state` shows. Each cloud adds its own items.
#[derive(Default, Serialize)]
pub struct Snapshot {
    pub instances: Vec<Value>,
    pub reservations: Vec<Value>,
    pub security_groups: Vec<Value>,
    pub placement_groups: Vec<Value>,
    pub compute_clusters: Vec<Value>,
}

/// Something that happens to an instance behind the client's back.
pub enum Intervention {
    Preempt,
    Terminate,
    Stop,
    Forget,
    /// `None` removes the tag.
    Tags(std::collections::BTreeMap<String, Option<String>>),
    Protect(bool),
    /// To this instance type.
    Resize(String),
    /// With this instance type, or else the original's.
    Copy(Option<String>),
}

/// The ID of the instance that an intervention made, if any, or why it cannot happen.
pub type Intervened = Result<Option<String>, String>;

impl World {
    pub fn new(scenario: &Scenario) -> Parsed<Self> {
        let mut world = Self::default();
        world.amend(&scenario.root)?;
        Ok(world)
    }

    /// Applies a whole scenario, or on a mistake none of it.
    pub fn amend(&mut self, root: &Block) -> Parsed<()> {
        check_version(root)?;
        root.allow(0, "version", "aws oci fault")?;
        let now = clock::now();
        let mut aws = self.aws.clone();
        for block in root.blocks("aws") {
            aws.amend(block, now)?;
        }
        let mut oci = self.oci.clone();
        for block in root.blocks("oci") {
            oci.amend(block, now)?;
        }
        oci.ensure_home();
        let faults = root.blocks("fault").map(Fault::read).collect::<Parsed<Vec<_>>>()?;
        self.aws = aws;
        self.oci = oci;
        self.faults.extend(faults);
        Ok(())
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        self.aws.show(&mut snapshot, clock::now());
        self.oci.show(&mut snapshot, clock::now());
        snapshot
    }

    /// Makes a call and undoes it. The IDs that it gave out are not given again.
    pub fn rehearse<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let (mut aws, mut oci) = (self.aws.clone(), self.oci.clone());
        let reply = call(self);
        aws.skip_ids_of(&self.aws);
        oci.skip_ids_of(&self.oci);
        (self.aws, self.oci) = (aws, oci);
        reply
    }

    /// `None` when no cloud has the instance.
    pub fn intervene(&mut self, id: &str, intervention: &Intervention) -> Option<Intervened> {
        let now = clock::now();
        self.aws.intervene(id, intervention, now).or_else(|| self.oci.intervene(id, intervention, now))
    }
}

pub struct Shared {
    world: Mutex<World>,
    pub stopped: CancellationToken,
}

impl Shared {
    pub fn new(world: World) -> Self {
        Self { world: Mutex::new(world), stopped: CancellationToken::new() }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
