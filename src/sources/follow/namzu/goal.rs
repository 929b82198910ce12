//! Reads a goal of Namzu's CLI as an objective. A session has one goal at a time, and its file
//! outlasts each of them, so the objective takes the session's id and the file's revision.

use serde::Deserialize;

use crate::protocol::{Block, BlockCode, Json, Objective, Phase};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GoalRecord {
    session_id: String,
    #[serde(default)]
    tenant_id: String,
    storage_revision: u64,
    /// It is `None` once the goal has been cleared.
    goal: Option<Goal>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Goal {
    id: String,
    objective: String,
    phase: Phase,
    blocked_reason: Option<Reason>,
    /// The first schema has no rounds.
    #[serde(default)]
    max_goal_rounds: u64,
    #[serde(default)]
    rounds_admitted: u64,
}

#[derive(Deserialize)]
struct Reason {
    code: String,
    message: String,
}

impl From<Reason> for Block {
    fn from(Reason { code, message }: Reason) -> Self {
        match code.as_str() {
            "round-limit" => Self { code: BlockCode::RoundCap, message },
            _ => Self { code: BlockCode::External, message: format!("{code}: {message}") },
        }
    }
}

/// Returns the objective, without its time, and whether the goal has been cleared.
pub fn read(json: &Json) -> serde_json::Result<(Objective, bool)> {
    let GoalRecord { session_id, tenant_id, storage_revision, goal } = json.read()?;
    let is_cleared = goal.is_none();
    let goal = goal.unwrap_or_else(|| Goal {
        id: String::new(),
        objective: "a goal that has been cleared".into(),
        phase: Phase::Blocked,
        blocked_reason: Some(Reason { code: "cleared".into(), message: "it was removed".into() }),
        max_goal_rounds: 0,
        rounds_admitted: 0,
    });
    let objective = Objective {
        id: session_id,
        topic_id: goal.id,
        tenant_id,
        revision: storage_revision,
        objective: goal.objective,
        phase: goal.phase,
        blocked_reason: goal.blocked_reason.map(Block::from),
        max_rounds: goal.max_goal_rounds,
        rounds_started: goal.rounds_admitted,
        last_turn: None,
        last_run_id: None,
        updated_at: 0,
    };
    Ok((objective, is_cleared))
}

/// Gives a cleared goal the text and rounds that it last had. One that was complete stays complete.
pub fn after_clearing(last: &Objective, cleared: Objective) -> Objective {
    let Objective { revision, updated_at, phase, blocked_reason, .. } = cleared;
    match last.phase {
        Phase::Complete => Objective { revision, updated_at, ..last.clone() },
        _ => Objective { revision, updated_at, phase, blocked_reason, ..last.clone() },
    }
}
