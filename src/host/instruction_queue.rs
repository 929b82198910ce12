//! Queues instructions for a source or the robot link, and loses none if the receiver falls behind.

use hashlink::LinkedHashMap;
use tokio::sync::mpsc::{self, error::TrySendError};

use crate::{
    control::{
        robot_link::RobotLinkInstruction,
        source::{Instruction, RestrictionChange},
    },
    ros,
};

pub trait HasSubject {
    /// A newer instruction with the same subject makes the older one redundant.
    fn subject(&self) -> String;
}

pub struct InstructionQueue<T> {
    sender: mpsc::Sender<T>,
    /// Instructions that did not fit in the channel. Keeping only one per subject bounds it.
    overflow: LinkedHashMap<String, T>,
}

impl<T: HasSubject> InstructionQueue<T> {
    pub fn new(sender: mpsc::Sender<T>) -> Self {
        Self { sender, overflow: LinkedHashMap::new() }
    }

    pub fn push(&mut self, instruction: T) {
        let unsent = match self.overflow.is_empty() {
            true => self.sender.try_send(instruction),
            false => Err(TrySendError::Full(instruction)),
        };
        if let Err(TrySendError::Full(instruction)) = unsent {
            self.overflow.insert(instruction.subject(), instruction);
        }
    }

    pub fn flush(&mut self) {
        while !self.overflow.is_empty()
            && let Ok(permit) = self.sender.try_reserve()
            && let Some((_, instruction)) = self.overflow.pop_front()
        {
            permit.send(instruction);
        }
    }

    /// Resolves when [`Self::flush`] has something to do.
    pub fn room(&self) -> impl Future<Output = ()> + use<T> {
        let sender = (!self.overflow.is_empty()).then(|| self.sender.clone());
        async move {
            match sender {
                Some(sender) if sender.reserve().await.is_ok() => {}
                _ => std::future::pending().await,
            }
        }
    }
}

impl HasSubject for Instruction {
    fn subject(&self) -> String {
        match self {
            Self::Run { mission_id, .. } => format!("run {mission_id}"),
            Self::Token { mission_id, .. } => format!("token {mission_id}"),
            Self::Verdict { id, .. } => format!("verdict {id:?}"),
            Self::Restrict(
                RestrictionChange::Halted(robots) | RestrictionChange::Released(robots),
            ) => {
                format!("restrict {robots:?}")
            }
            Self::Restrict(RestrictionChange::Fleet(_)) => "restrict the fleet".into(),
            Self::Restrict(RestrictionChange::Paused(_)) => "paused".into(),
            Self::Stop(stop) => format!("stop {:?} {:?}", stop.scope, stop.robots),
            Self::Interrupt { call_id, .. } => format!("interrupt {call_id}"),
            Self::Policy { .. } => "policy".into(),
            Self::Mirror(instruction) => format!("{instruction:?}"),
        }
    }
}

impl HasSubject for ros::RobotLinkInput {
    fn subject(&self) -> String {
        match self {
            Self::Instruction(RobotLinkInstruction::Stop(stop)) => {
                format!("stop {:?} {:?}", stop.scope, stop.robots)
            }
            Self::Instruction(RobotLinkInstruction::Work { robot_id, .. }) => {
                format!("work {robot_id}")
            }
            other => format!("{other:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{control::source::Restrictions, protocol::ControlToken};

    #[test]
    fn a_source_that_is_far_behind_still_gets_every_cancel_and_lock() {
        let (sender, mut receiver) = mpsc::channel(2);
        let mut queue = InstructionQueue::new(sender);
        let token = |cancelled| Instruction::Token {
            mission_id: "m".into(),
            token: ControlToken { cancelled, ..ControlToken::default() },
            abort_any: false,
        };
        for _ in 0..1_000 {
            queue.push(token(false));
            queue.push(Instruction::Restrict(RestrictionChange::Halted(vec![
                "amr".into(),
                "arm".into(),
            ])));
            queue.push(Instruction::Restrict(RestrictionChange::Released(vec!["amr".into()])));
        }
        queue.push(token(true));
        assert_eq!(queue.overflow.len(), 3);

        let (mut restrictions, mut last) = (Restrictions::default(), None);
        while let Ok(instruction) = receiver.try_recv() {
            match instruction {
                Instruction::Restrict(change) => restrictions.apply(change),
                other => last = Some(other),
            }
            queue.flush();
        }
        assert_eq!(
            (Vec::from_iter(restrictions.halted), last),
            (vec!["arm".into()], Some(token(true)))
        );
    }
}
