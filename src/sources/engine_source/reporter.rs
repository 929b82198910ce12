//! Sends events to `Control`, each after any change of motion that happened before it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::{Notify, mpsc};

use crate::{
    control::source::SourceEvent,
    protocol::{Movement, Telemetry},
};

/// The active goals and velocities of each robot. The console's MOTION column shows `Movement`,
/// which the robot measures, and not this. No method awaits, so a `Drop` may call them.
#[derive(Default)]
pub struct Motion {
    state: Mutex<MotionState>,
    changed: Notify,
}

#[derive(Default)]
struct MotionState {
    active: HashMap<String, Vec<String>>,
    /// Each robot's measurements at its last change, kept until they are reported.
    sensed: HashMap<String, (Movement, Telemetry)>,
    unreported: BTreeSet<String>,
    /// By robot and name, the mission of each velocity that was set and is not yet reported.
    velocities: BTreeMap<(String, String), String>,
}

impl Motion {
    pub fn change(&self, robot_id: &str, change: impl FnOnce(&mut Vec<String>)) {
        let mut state = self.state();
        change(state.active.entry(robot_id.into()).or_default());
        state.unreported.insert(robot_id.into());
        self.changed.notify_one();
    }

    /// For a driver that measures the robot itself, and so knows that nothing else is moving it.
    pub fn sense(&self, robot_id: &str, active: Vec<String>, telemetry: Telemetry) {
        let movement = if active.is_empty() { Movement::Still } else { Movement::Moving };
        self.state().sensed.insert(robot_id.into(), (movement, telemetry));
        self.change(robot_id, |names| *names = active);
    }

    pub(super) fn set_velocity(&self, robot_id: &str, name: String, mission_id: &str) {
        self.state().velocities.insert((robot_id.into(), name), mission_id.into());
        self.changed.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, MotionState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports one robot while the lock is held, so that an old state never follows a newer one.
    fn report_one(&self, permit: mpsc::Permit<SourceEvent>) {
        let mut state = self.state();
        if let Some(robot_id) = state.unreported.pop_first() {
            let active = state.active.get(&robot_id).cloned().unwrap_or_default();
            let sensed = state.sensed.remove(&robot_id);
            permit.send(SourceEvent::Motion { robot_id, active, sensed });
        } else if let Some(((robot_id, name), mission_id)) = state.velocities.pop_first() {
            permit.send(SourceEvent::VelocitySet { robot_id, name, mission_id: Some(mission_id) });
        }
    }
}

pub(super) struct Reporter {
    pub reports: mpsc::Sender<SourceEvent>,
    pub motion: std::sync::Arc<Motion>,
}

impl Reporter {
    /// The event is dropped if the host has gone, since the missions are about to be dropped too.
    pub async fn send(&self, report: SourceEvent) {
        self.report_motion().await;
        let _ = self.reports.send(report).await;
    }

    pub async fn follow_motion<Never>(&self) -> Never {
        loop {
            self.motion.changed.notified().await;
            self.report_motion().await;
        }
    }

    async fn report_motion(&self) {
        let changes = {
            let state = self.motion.state();
            state.unreported.len() + state.velocities.len()
        };
        for _ in 0..changes {
            let Ok(permit) = self.reports.reserve().await else { return };
            self.motion.report_one(permit);
        }
    }
}
