//! A short record of each failed mission. It outlasts the mission in memory, so that a failure
//! stays in the inbox until somebody has seen it.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use itertools::Itertools;

use super::{MissionRun, cause_of, words};
use crate::protocol::{Millis, MissionStatus, Name};

#[derive(Clone, Debug)]
pub(super) struct Failure {
    /// The `seq` and the time of the mission's end.
    pub seq: u64,
    pub at: Millis,
    pub robot: Name,
    pub title: Name,
    pub is_lost: bool,
    /// The step's name and its error.
    pub text: String,
    pub cause: String,
    pub objective_id: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Failures {
    pub by_mission: HashMap<Arc<str>, Failure>,
    /// Some have been dropped, so a count of these may be too low.
    pub is_trimmed: bool,
}

impl MissionRun {
    /// Why the mission failed or was lost, without what differs between robots and attempts.
    pub fn cause(&self) -> Option<String> {
        let failure = self.failure()?;
        Some(match self.failed_step() {
            Some(step) => cause_of(step.error().unwrap_or(&failure), &step.robot()),
            None => cause_of(&failure, &self.current_step().robot()),
        })
    }
}

impl Failures {
    pub fn update(&mut self, mission: &MissionRun) {
        let Some((text, cause)) = mission.failure().zip(mission.cause()) else {
            return drop(self.by_mission.remove(&mission.id));
        };
        let ends =
            mission.finished.iter().map(|it| it.seq).chain(mission.lost.iter().map(|it| it.seq));
        let failure = Failure {
            seq: ends.fold(mission.progress_seq, u64::max),
            at: mission.last_at,
            robot: mission.failed_step().unwrap_or(mission.current_step()).robot().into(),
            title: words::brief(mission.title()).into(),
            is_lost: mission.ending() != Some(MissionStatus::Error),
            text: words::brief(&text),
            cause,
            objective_id: mission.start().and_then(|it| it.objective_id.as_ref().map(Name::from)),
        };
        self.by_mission.insert(mission.id.clone(), failure);
    }

    /// Drops old failures of the commonest causes first, so that they cannot push out a rare one.
    pub fn trim(&mut self, most: usize) {
        if self.by_mission.len() <= most {
            return;
        }
        let mut newer = HashMap::<&str, usize>::new();
        let newest_first = self.by_mission.iter().sorted_by_key(|(_, it)| Reverse(it.seq));
        let ranked = newest_first.map(|(id, failure)| {
            (*newer.entry(&failure.cause).and_modify(|count| *count += 1).or_default(), id.clone())
        });
        for (_, id) in ranked.sorted_by_key(|(rank, _)| *rank).skip(most * 3 / 4) {
            self.by_mission.remove(&id);
        }
        self.is_trimmed = true;
    }
}
