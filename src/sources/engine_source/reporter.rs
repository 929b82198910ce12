//! Reports to the rules of control, each after the motion that came before it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use tokio::sync::{Notify, mpsc};

use crate::{
    control::source::SourceEvent,
    protocol::{Movement, Telemetry},
};

/// The goals and velocities that stand on each robot. It never waits, so a `Drop` can change it.
#[derive(Default)]
pub struct Motion {
    board: Mutex<Board>,
    changed: Notify,
}

#[derive(Default)]
struct Board {
    standing: HashMap<String, Vec<String>>,
    /// What a robot said of itself at its last change, until that is reported.
    sensed: HashMap<String, (Movement, Telemetry)>,
    unreported: BTreeSet<String>,
}

impl Motion {
    pub fn change(&self, robot_id: &str, change: impl FnOnce(&mut Vec<String>)) {
        let mut board = self.board();
        change(board.standing.entry(robot_id.into()).or_default());
        board.unreported.insert(robot_id.into());
        self.changed.notify_one();
    }

    /// For a driver that hears the robot itself, so that what stands is all that moves it.
    pub fn sense(&self, robot_id: &str, standing: Vec<String>, telemetry: Telemetry) {
        let movement = if standing.is_empty() { Movement::Still } else { Movement::Moving };
        self.board().sensed.insert(robot_id.into(), (movement, telemetry));
        self.change(robot_id, |names| *names = standing);
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends one robot's news while the board is locked, so that old news never follows new.
    fn report_one(&self, permit: mpsc::Permit<SourceEvent>) {
        let mut board = self.board();
        if let Some(robot_id) = board.unreported.pop_first() {
            let standing = board.standing.get(&robot_id).cloned().unwrap_or_default();
            let sensed = board.sensed.remove(&robot_id);
            permit.send(SourceEvent::Motion { robot_id, standing, sensed });
        }
    }
}

pub(super) struct Reporter {
    reports: mpsc::Sender<SourceEvent>,
    motion: std::sync::Arc<Motion>,
}

impl Reporter {
    pub fn new(reports: mpsc::Sender<SourceEvent>, motion: std::sync::Arc<Motion>) -> Self {
        Self { reports, motion }
    }

    /// A host that has gone needs no report, and its missions are about to be dropped.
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
        let changes = self.motion.board().unreported.len();
        for _ in 0..changes {
            let Ok(permit) = self.reports.reserve().await else { return };
            self.motion.report_one(permit);
        }
    }
}
