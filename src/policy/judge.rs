//! Judges one dispatch. A refusal names its rule, says by how much it fails, and what would pass.

use itertools::Itertools;
use serde_json::Value;

use super::{
    Decision, Policy,
    numbers::{Positive, shown},
    reading::{self, Destination, Magnitude, Reading, Unreadable},
    rule::Rule,
    zone::{Point, Zone},
};
use crate::protocol::{Json, Millis, Mission, Telemetry, rounded};

const MAX_BATTERY_AGE_MS: Millis = 60_000;
/// A point that is offered in place of a refused one is this far from the zone's outline.
const CLEARANCE_METRES: f64 = 0.1;

/// What a call can do to a robot.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ToolKind {
    /// The call moves nothing, so it never waits for approval.
    Reads,
    /// The call can only stop a robot, as a zero velocity does, so it is never held or refused.
    Stops,
    /// The call may move a robot.
    #[default]
    Acts,
}

/// A step or a direct call, with what is known of its robot.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dispatch<'a> {
    /// A direct call has no capability.
    pub capability: Option<&'a str>,
    pub tool: Option<&'a str>,
    /// It is empty if the robot cannot be named.
    pub robot_id: &'a str,
    pub kind: ToolKind,
    /// The source knows that this sets a velocity, whatever its fields are called.
    pub sets_velocity: bool,
    /// A step's inputs.
    pub inputs: Option<&'a Value>,
    /// What the tool would receive.
    pub arguments: Option<&'a Value>,
    /// This is a step of a plan. Its templates, its tool and its robot's state are not known yet,
    /// so they are judged later, when it asks to run.
    pub is_planned: bool,
    pub telemetry: Option<&'a Telemetry>,
    pub now: Millis,
    /// The runner has no way to zero a velocity.
    pub cannot_stop: bool,
}

impl<'a> Dispatch<'a> {
    pub(super) fn values(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.inputs.into_iter().chain(self.arguments)
    }

    pub(super) fn name(&self) -> &'a str {
        self.capability.or(self.tool).unwrap_or_default()
    }

    pub(super) fn reading(&self) -> Reading<'a> {
        let mut reading = Reading::of(self.values());
        reading.is_velocity |= self.sets_velocity || self.capability == Some("drive_base");
        reading.is_navigation |= reading::is_navigation(self.name());
        reading
    }
}

impl Policy {
    /// Fails with the refusal. Otherwise returns the name of the rule that asks for approval, if any.
    pub fn judge(&self, dispatch: &Dispatch) -> Result<Option<String>, String> {
        let reading = dispatch.reading();
        if dispatch.kind == ToolKind::Stops || dispatch.is_planned && reading.only_brakes() {
            return Ok(None);
        }
        let asker = self.judge_name(dispatch)?;
        let matching = || self.rule.iter().enumerate().filter(|(_, rule)| rule.matches(dispatch));
        let mut faults = Vec::new();
        for (index, rule) in matching() {
            let broken = rule.bounds.iter().filter_map(|bound| bound.judge(dispatch).err());
            faults.extend(broken.map(|fault| format!("{}: {fault}", rule.label(index))));
        }
        if dispatch.kind == ToolKind::Acts {
            let ignores_battery =
                dispatch.is_planned || matching().any(|(_, it)| it.ignore_battery);
            let limits = [
                self.judge_speeds(dispatch, &reading),
                self.judge_destinations(dispatch, &reading),
                self.judge_velocity(dispatch, &reading),
                if ignores_battery { Ok(()) } else { self.judge_battery(dispatch) },
            ];
            faults.extend(limits.into_iter().filter_map(Result::err));
        }
        if faults.is_empty() { Ok(asker) } else { Err(faults.iter().take(3).join(". Also, ")) }
    }

    /// Lists each step of a plan that is sure to be refused, by its index and with the refusal.
    pub fn judge_plan(&self, plan: &Mission, default_robot: &str) -> Vec<(usize, String)> {
        let steps = plan.steps().iter().zip(plan.planned_robots()).enumerate();
        let faults = steps.filter_map(|(index, (step, robot_id))| {
            let robot_id = robot_id.as_deref().unwrap_or(default_robot);
            let inputs = step.inputs.as_ref().map(Json::value);
            let dispatch = Dispatch {
                capability: Some(&step.capability),
                robot_id: if robot_id.contains("{{") { "" } else { robot_id },
                inputs: inputs.as_ref(),
                is_planned: true,
                ..Dispatch::default()
            };
            Some((index, self.judge(&dispatch).err()?))
        });
        faults.collect()
    }

    /// The first rule that matches and has a decision decides.
    fn judge_name(&self, dispatch: &Dispatch) -> Result<Option<String>, String> {
        let mut deciding = self.rule.iter().enumerate().filter(|(_, it)| it.decision.is_some());
        let mut is_unsure = false;
        let first = deciding.find(|(_, rule)| {
            let matches = rule.matches(dispatch);
            let may_match =
                rule.names_tools() || rule.robots.is_some() && dispatch.robot_id.is_empty();
            is_unsure |= !matches && may_match && dispatch.is_planned;
            matches
        });
        let decision = match first {
            Some((_, rule)) => rule.decision.unwrap_or_default(),
            // A plan does not say which of its steps only read.
            None if dispatch.kind == ToolKind::Acts && !dispatch.is_planned => self.default,
            None => Decision::Allow,
        };
        let label = || first.map_or("`default` setting".into(), |(index, rule)| rule.label(index));
        match decision {
            Decision::Deny if !is_unsure => {
                let (label, name) = (label(), dispatch.name());
                let on = Some(dispatch.robot_id).filter(|id| !id.is_empty());
                let on = on.map(|id| format!(" on {id}")).unwrap_or_default();
                Err(format!("{label} denies `{name}`{on}. No inputs would pass: do something else"))
            }
            Decision::Ask if dispatch.kind == ToolKind::Acts => Ok(Some(label())),
            _ => Ok(None),
        }
    }

    fn judge_speeds(&self, dispatch: &Dispatch, reading: &Reading) -> Result<(), String> {
        let is_hidden =
            reading.is_velocity && reading.linear.is_none() && reading.angular.is_none();
        let judge = |key: &str, limit: Option<f64>, unit: &str, magnitude: &Magnitude| {
            let limit = limit?;
            let fault = match magnitude {
                // The margin keeps a diagonal that is exactly at the limit from failing by rounding.
                Some(Ok(speed)) if *speed > limit + 1e-9 => {
                    format!("{} {unit} is {} over the limit", shown(*speed), shown(speed - limit))
                }
                Some(Err(Unreadable::NoNumber(text))) => format!("{text} cannot be judged"),
                Some(Err(Unreadable::Template)) if !dispatch.is_planned => {
                    "a template cannot be judged".into()
                }
                None if is_hidden && !dispatch.is_planned => {
                    "this velocity has no `linear` or `angular` numbers to judge".into()
                }
                _ => return None,
            };
            Some(format!("{key}: {fault}. At most {} {unit} would pass", shown(limit)))
        };
        let lowest = |general: Option<f64>, of_rule: fn(&Rule) -> Option<Positive>| {
            let rules = self.rule.iter().filter(|it| of_rule(it).is_some() && it.matches(dispatch));
            rules.filter_map(of_rule).map(f64::from).chain(general).reduce(f64::min)
        };
        let linear = lowest(self.max_speed(), |rule| rule.max_speed);
        let linear = judge("max_speed", linear, "m/s", &reading.linear);
        let angular = lowest(self.max_angular_speed(), |rule| rule.max_angular_speed);
        let angular = judge("max_angular_speed", angular, "rad/s", &reading.angular);
        linear
            .into_iter()
            .chain(angular)
            .reduce(|a, b| format!("{a}. Also, {b}"))
            .map_or(Ok(()), Err)
    }

    fn judge_destinations(&self, dispatch: &Dispatch, reading: &Reading) -> Result<(), String> {
        let robot_id = dispatch.robot_id;
        // Only the runner knows which robot runs a step that names none.
        let is_unsure = robot_id.is_empty() && dispatch.is_planned;
        let mut zones = self.zones(robot_id).peekable();
        if zones.peek().is_none() || is_unsure && zones.any(|zone| zone.robots.is_some()) {
            return Ok(());
        }
        let unjudged = |cause: &str| format!("zones: the destination cannot be judged, as {cause}");
        if reading.is_navigation && reading.destinations.is_empty() && !dispatch.is_planned {
            return Err(unjudged("it has no `x` and `y`. Give both, in metres"));
        }
        for Destination { point, frame } in &reading.destinations {
            let point = match point {
                Ok(point) => *point,
                Err(Unreadable::Template) if dispatch.is_planned => continue,
                Err(_) => {
                    return Err(unjudged("its `x` or `y` is no number. Give both, in metres"));
                }
            };
            let in_frame = self.zones(robot_id).try_for_each(|zone| zone.check_frame(*frame));
            in_frame.map_err(|cause| unjudged(&format!("{cause}. Give it in the zone's frame")))?;
            if let Some((zone, fault)) = self.zone_faults(robot_id, point, 0.0).next() {
                let instead = self.point_instead(robot_id, zone, point);
                let instead =
                    instead.map(|it| format!(". The nearest point that would pass is {it}"));
                return Err(fault + &instead.unwrap_or_default());
            }
        }
        Ok(())
    }

    pub(super) fn zones(&self, robot_id: &str) -> impl Iterator<Item = &Zone> {
        self.keep_out.iter().chain(&self.keep_in).filter(|zone| zone.applies_to(robot_id))
    }

    /// Each zone that `point` breaks, or comes within `margin` of breaking, and how. A robot must
    /// be in any one of its keep-in zones, so only the nearest of those is listed.
    pub(super) fn zone_faults(
        &self,
        robot_id: &str,
        point: Point,
        margin: f64,
    ) -> impl Iterator<Item = (&Zone, String)> {
        let depths = |zones| {
            let own = <[Zone]>::iter(zones).filter(move |zone| zone.applies_to(robot_id));
            own.map(move |zone| (zone, zone.polygon.depth(point)))
        };
        let entered = depths(&self.keep_out).filter(move |(_, depth)| *depth >= -margin);
        let nearest = depths(&self.keep_in).max_by(|(_, a), (_, b)| a.total_cmp(b));
        let left = nearest.filter(|(_, depth)| *depth < margin || depth.is_nan());
        let entered = entered.map(|each| (each, "keep_out", "inside"));
        let broken = entered.chain(left.map(|each| (each, "keep_in", "outside")));
        broken.map(move |((zone, depth), key, side)| {
            let place = match rounded(depth.abs()) {
                0.0 => "on its edge".into(),
                metres => format!("{} m {side} it", shown(metres)),
            };
            (zone, format!("{key} `{}`: {point} is {place}", zone.name))
        })
    }

    /// Looks around the nearest point of the zone's outline for one that breaks no zone.
    fn point_instead(&self, robot_id: &str, zone: &Zone, point: Point) -> Option<Point> {
        let edge = zone.polygon.nearest(point);
        let steps = [0.0, -CLEARANCE_METRES, CLEARANCE_METRES];
        let around = steps.into_iter().cartesian_product(steps);
        let around =
            around.map(|(dx, dy)| Point { x: rounded(edge.x + dx), y: rounded(edge.y + dy) });
        let passes = |it: &Point| self.zone_faults(robot_id, *it, 0.01).next().is_none();
        around.filter(passes).min_by(|a, b| a.distance(point).total_cmp(&b.distance(point)))
    }

    fn judge_velocity(&self, dispatch: &Dispatch, reading: &Reading) -> Result<(), String> {
        if !reading.is_velocity || dispatch.is_planned {
            return Ok(());
        }
        if self.max_velocity_seconds.is_some() && dispatch.cannot_stop {
            return Err("max_velocity_seconds: this runner could not zero a velocity".into());
        }
        match self.unjudged_velocity(dispatch).filter(|_| self.require_pose) {
            Some(cause) => {
                Err(format!("require_pose: {cause}. A goal with a destination would pass"))
            }
            None => Ok(()),
        }
    }

    fn judge_battery(&self, dispatch: &Dispatch) -> Result<(), String> {
        let Some(least) = self.min_battery.map(f64::from) else { return Ok(()) };
        let battery = dispatch.telemetry.and_then(|telemetry| telemetry.battery);
        let fault = match battery.filter(|it| (dispatch.now - it.at).abs() <= MAX_BATTERY_AGE_MS) {
            Some(battery) if battery.percent >= least => return Ok(()),
            Some(battery) => {
                let (percent, lacking) = (shown(battery.percent), shown(least - battery.percent));
                format!("the battery is at {percent}%, which is {lacking}% too low")
            }
            None => "the robot has reported no battery level in the last minute".into(),
        };
        Err(format!("min_battery: {fault}. It would pass at {}% or more", shown(least)))
    }
}
