//! The best answer for each type and zone.

use std::collections::BTreeMap;

use engine::probe::{Finding, Status};
use model::catalog::CloudName;

/// A cloud, a region, an instance type and a zone.
type Subject = (CloudName, String, Option<String>, Option<String>);

#[derive(Clone, Default)]
pub struct Known(BTreeMap<Subject, Finding>);

fn subject(finding: &Finding) -> Subject {
    (finding.cloud, finding.region.clone(), finding.instance_type.clone(), finding.zone.clone())
}

/// Whether the question was put and answered.
pub fn is_answer(finding: &Finding) -> bool {
    !matches!(finding.status, Status::Untested | Status::Skipped | Status::Error)
}

impl Known {
    /// The later of two wins, except that a failure to ask never hides an answer.
    pub fn add(&mut self, finding: Finding) {
        let weight = |finding: &Finding| (is_answer(finding), finding.checked_at);
        if self.about(&finding).is_none_or(|known| weight(known) <= weight(&finding)) {
            self.0.insert(subject(&finding), finding);
        }
    }

    pub fn about(&self, finding: &Finding) -> Option<&Finding> {
        self.0.get(&subject(finding))
    }

    /// Leaves out what was said of a whole region whose zones have answered since.
    pub fn findings(&self) -> Vec<Finding> {
        let is_superseded = |(key, whole): &(&Subject, &Finding)| {
            let later = self.0.range(*key..).skip(1);
            let mut parts = later.take_while(|(it, _)| (it.0, &it.1, &it.2) == (key.0, &key.1, &key.2));
            whole.zone.is_none() && parts.any(|(_, part)| part.checked_at >= whole.checked_at)
        };
        self.0.iter().filter(|entry| !is_superseded(entry)).map(|(_, finding)| finding.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use engine::probe::Evidence;

    fn shown(history: &[(Option<&str>, Status, i64)]) -> Vec<Status> {
        let mut known = Known::default();
        for &(zone, status, second) in history {
            known.add(Finding {
                cloud: CloudName::Aws,
                region: "r".into(),
                zone: zone.map(String::from),
                instance_type: Some("g5.xlarge".into()),
                node_count: 1,
                status,
                evidence: Evidence::Reservation,
                detail: String::new(),
                checked_at: Timestamp::from_second(second).unwrap(),
            });
        }
        known.findings().iter().map(|finding| finding.status).collect()
    }

    #[test]
    fn the_latest_true_answer_is_shown() {
        use Status::*;
        let zone = Some("a");
        assert_eq!(shown(&[(zone, NoCapacity, 2), (zone, Available, 1)]), [NoCapacity]);
        assert_eq!(shown(&[(zone, Available, 1), (zone, Skipped, 2), (zone, Error, 3)]), [Available]);
        assert_eq!(shown(&[(None, Denied, 1), (zone, Available, 2)]), [Available]);
        assert_eq!(shown(&[(zone, Available, 1), (None, Denied, 2)]), [Denied, Available]);
    }
}
