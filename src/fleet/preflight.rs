//! Whether a launch is known to be able to work, asked before nodes are given back to make way for it.

use futures::future::join_all;
use itertools::Itertools;

use crate::cloud::{CloudError, Fault, Reference, Site, Subnet};
use crate::offers::{Argument, Need, Offer, Placement, Problem, Ranking, Reason, or_forbidden};
use crate::survey::Scout;
use crate::text::{bullets, printable};

#[derive(Default)]
pub(super) struct Preflight<'a> {
    /// What the launch would ask, in order.
    pub offers: Vec<&'a Offer>,
    /// With any of these, no node goes.
    pub problems: Vec<Problem>,
    /// What the account may not read, and so is unknown.
    pub unchecked: Vec<String>,
}

/// `cause` is one or more sentences.
pub(super) fn unconfirmed(cause: impl std::fmt::Display) -> Problem {
    Problem {
        argument: Argument::named("location"),
        summary: "The launch that would follow could not be checked",
        detail: format!(
            "Nodes are given back only for a launch that is known to be sound, so all are kept. {cause}"
        ),
    }
}

/// `closed` are the sites whose instances cannot be listed, and where nothing is launched.
pub(super) async fn preflight<'a>(
    scout: &Scout,
    placement: Placement,
    need: &Need,
    ranking: &'a Ranking,
    closed: &[(Site, CloudError)],
) -> Preflight<'a> {
    let offers = ranking.offers.iter().chain(&ranking.awaited);
    let offers = offers.filter(|offer| closed.iter().all(|(site, _)| *site != offer.site)).collect_vec();
    // A place that is silent now may answer by then, and have a mistake that stops the launch.
    let may_be_used = |site: &Site| {
        placement == Placement::Anywhere
            || need.held.first().is_none_or(|node| node.site.region == site.region)
    };
    let has_silent_place = ranking.rejected.iter().any(|rejection| {
        matches!(&rejection.reason, Reason::Unknown(error) if !matches!(error.fault, Fault::Denied | Fault::RegionClosed))
            && rejection.site.as_ref().is_none_or(may_be_used)
    });
    let may_go_without = need.at_least == 0 && closed.is_empty() && !ranking.is_partial();
    let mut preflight = Preflight { problems: ranking.problems.clone(), ..Preflight::default() };
    if has_silent_place || (offers.is_empty() && !may_go_without) {
        let unlisted = closed.iter().map(|(site, error)| format!("{site}: {}", error.with_remedy()));
        let causes = bullets(unlisted.chain(ranking.explanations()));
        preflight.problems.push(unconfirmed(format_args!("Try again once this is mended:\n{causes}")));
    }
    for (_, offers) in
        offers.iter().copied().into_group_map_by(|it| it.block).into_iter().sorted_by_key(|it| it.0)
    {
        preflight.check_references(scout, &offers).await;
    }
    Preflight { offers, ..preflight }
}

impl Preflight<'_> {
    /// `offers` are those of one location.
    async fn check_references(&mut self, scout: &Scout, offers: &[&Offer]) {
        let Some(Offer { site, location, block, .. }) = offers.first() else { return };
        let subnets: Vec<&Subnet> = offers.iter().flat_map(|offer| offer.subnets.iter().flatten()).collect();
        let beside = subnets.first().copied();
        let groups = location.security_group_ids.iter();
        let references = itertools::chain!(
            groups.map(|id| ("security_group_ids", id, Reference::SecurityGroup { id, beside })),
            location.key_name.iter().map(|name| ("key_name", name, Reference::KeyPair(name))),
            location.instance_profile.iter().map(|it| (
                "instance_profile",
                it,
                Reference::InstanceProfile(it)
            )),
        )
        .collect_vec();
        let answers =
            references.iter().map(|it| async { scout.cloud(site.cloud)?.referent(site, it.2).await });
        for ((argument, value, _), answer) in references.iter().zip(join_all(answers.collect_vec()).await) {
            let named = format!("\"{}\" in `{argument}`", printable(value));
            let defect = match answer {
                Ok(None) => Some(format!("does not exist in {site}{}", or_forbidden(site))),
                Ok(Some(referent)) => {
                    referent.defect.or_else(|| foreign_network(&referent.network?, &subnets))
                }
                Err(error) if error.fault == Fault::Denied => {
                    self.unchecked.push(format!("whether {named} exists: {}", error.brief()));
                    None
                }
                Err(error) => {
                    self.problems.push(unconfirmed(format_args!("{named} could not be looked up: {error}")));
                    None
                }
            };
            self.problems.extend(defect.map(|defect| Problem {
                argument: Argument::near(argument, *block),
                summary: "New nodes could not be launched, so none is given back",
                detail: format!(
                    "{named} {defect}. Correct it. If this apply makes it, apply that first, with -target."
                ),
            }));
        }
    }
}

fn foreign_network(network: &str, subnets: &[&Subnet]) -> Option<String> {
    subnets.iter().find_map(|subnet| {
        let other = subnet.network.as_ref().filter(|other| *other != network)?;
        Some(format!("belongs to {network}, and subnet {} to {other}", subnet.id))
    })
}
