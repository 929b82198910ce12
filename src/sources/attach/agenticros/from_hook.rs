//! What the supervisor does with each message from a hook.

use std::sync::Arc;

use super::{
    Supervisor,
    messages::{FromHook, ToHook},
    tools::{self, Roster},
};
use crate::{
    control::{admission::AdmissionRequest, source::SourceEvent},
    protocol::{Body, Json},
    ros::RobotLinkInput,
    sources::attach::effects::AttachEffect,
};

impl Supervisor {
    pub(super) fn hook_message(&mut self, hook_id: u64, message: FromHook) {
        let Some(hook) = self.hooks.get_mut(hook_id) else { return };
        let effects = &mut self.effects;
        hook.unanswered_pings = 0;
        match message {
            FromHook::Hello(problems) => {
                hook.problems.extend(problems);
                self.update_state();
            }
            FromHook::Pong => {
                hook.has_checked_in = true;
                self.update_state();
            }
            FromHook::CanRunMissions(can) => {
                hook.can_run_missions = (can || hook.can_run_missions.is_some()).then_some(can);
                self.report_whether_it_can_run();
            }
            FromHook::Robots(robots) => {
                let records = robots.iter().map(|robot| robot.record.clone());
                effects.event(SourceEvent::Robots(records.collect()));
                let (specs, left_alone) = self.link_choice.plan(&robots);
                self.send(ToHook::LeaveAlone(&left_alone));
                self.effects.push(AttachEffect::Link(RobotLinkInput::Robots(specs)));
                self.roster = Arc::new(Roster(robots));
                self.proxy.set_catalog(self.roster.clone());
            }
            FromHook::Mission(started) => {
                let mission = self.missions.by_id.entry(started.mission_id.clone()).or_default();
                mission.hook_id = Some(hook_id);
                if mission.by_operator {
                    self.send(ToHook::Begin { mission_id: &started.mission_id, refusal: None });
                } else if let Some(call_id) = self.missions.find_call(&started, &mut self.proxy) {
                    self.begin_agent_mission(call_id, started);
                }
            }
            FromHook::Attempt { mut step, tool, args } => {
                let (tool, args) = (tool.unwrap_or_default(), args.unwrap_or_default().value());
                step.robot_id = self.roster.addressed(&args).into();
                let mission = self.missions.by_id.get_mut(&step.mission_id);
                let kind = tools::kind(&tool, &args);
                let request = AdmissionRequest::step(step, tool.clone(), Json::of(&args), kind);
                effects.event(SourceEvent::Admission(request));
                if let Some(mission) = mission {
                    mission.attempt = Some((tool, args));
                }
            }
            FromHook::Finished(finished) => {
                self.missions.end(&finished.mission_id, &mut self.proxy);
                effects.event(SourceEvent::Finished(finished));
            }
            FromHook::Lost(lost) => self.lose_mission(lost.mission_id, lost.reason),
            FromHook::Stopped { request, results } => {
                effects.event(self.stops.answer(request, Some(hook_id), results));
            }
            FromHook::ToolResult { request, error } => self.tool_ended(request, error),
            FromHook::NoSuchTool(tool) if tool.as_deref() == Some(tools::FOLLOW_START) => {
                self.motion.change_following(effects, Vec::clear);
            }
            FromHook::NoSuchTool(_) => {}
            FromHook::MotionBegan(motion) => self.motion.began(hook_id, motion, effects),
            FromHook::VelocitySet(id) => self.motion.velocity_set(hook_id, id, effects),
            FromHook::Call { request, tool, args } => {
                self.hook_calls.open((hook_id, request), tool, args.value(), &mut self.proxy)
            }
            FromHook::CallEnded { request, error } => {
                self.hook_calls.end(hook_id, Some(request), error, &mut self.proxy)
            }
            FromHook::MotionEnded(id) => self.motion.ended(hook_id, id, effects),
            FromHook::Notice(notice) => effects.event(SourceEvent::Event(Body::Notice(notice))),
            FromHook::Capabilities(all) => effects.event(SourceEvent::Capabilities(all)),
            FromHook::Link { robot_id, link } => {
                effects.event(SourceEvent::Link { robot_id, link })
            }
            FromHook::AttemptFailed(failed) => effects.event(SourceEvent::AttemptFailed(failed)),
            FromHook::Transcript(entry) => effects.event(SourceEvent::Transcript(entry)),
            FromHook::AgentToken { mission_id, token } => {
                effects.event(SourceEvent::AgentToken { mission_id, token });
            }
        }
    }
}
