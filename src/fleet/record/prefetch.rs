//! In a large fleet a mission has left the processor's cache by its next event. Reading those of a
//! whole batch in short loops first lets the waits for memory overlap. It changes no state.

use std::hint::black_box;

use smallvec::SmallVec;

use super::RunnerRecord;
use crate::protocol::Event;

impl RunnerRecord {
    pub(in crate::fleet) fn prefetch(&self, events: &[Event]) {
        let ids = events.iter().filter_map(|event| event.body.work_id());
        let missions: SmallVec<[_; 16]> = ids.filter_map(|id| self.missions.likely(id)).collect();
        for mission in &missions {
            black_box((mission.first_seq, mission.robots.len(), mission.steps.len()));
            black_box((
                mission.finished.is_some(),
                mission.lost.is_some(),
                mission.heading.is_some(),
            ));
            black_box(mission.start().map(|start| (start.round, start.rerun_of.is_some())));
        }
        for mission in &missions {
            black_box(mission.id.bytes().last());
            black_box(
                mission
                    .steps
                    .last()
                    .map(|step| (step.index, step.ending.is_some(), step.attempts.len())),
            );
        }
    }
}
