//! Carries out an action. Those that command a runner are in `control`.

use super::{
    app::{App, ConsoleEffect, Inspection},
    control::{self, aim::Aim},
    keymap::{Act, View},
    list::{MissionKey, Row},
    overlays::{Compare, Confirm, Deed, Filter, Help, Palette},
    targets,
    theme::Tone,
    views,
};
use crate::{fleet::Subject, protocol::Level};

impl App {
    pub fn act(&mut self, act: Act, argument: Option<&str>) {
        let page = (self.size.height / 3).max(1) as isize;
        match act {
            Act::Show(view) => self.show(view),
            Act::Up => self.step(-1),
            Act::Down => self.step(1),
            Act::PageUp => self.step(-page),
            Act::PageDown => self.step(page),
            Act::First => self.step(isize::MIN),
            Act::Last => self.step(isize::MAX),
            Act::Open => self.go_in(),
            Act::Back => self.go_back(),
            Act::Mission => self.go_to_mission(),
            Act::Mark | Act::MarkAll if self.view == View::Log || self.is_inside() => {}
            Act::Mark => {
                self.list_mut().toggle_mark();
                self.step(1);
            }
            Act::MarkAll => {
                self.reach_row(usize::MAX);
                let list = self.list_mut();
                list.marks.extend(list.rows.iter().cloned());
            }
            Act::Filter => {
                self.inspection = None;
                if self.view == View::Agents {
                    self.reading = None;
                }
                self.overlays.push(Box::new(Filter::new(&self.list().filter)));
            }
            Act::NextAttention => match self.alerts.visit_next() {
                Some(subject) => self.jump(subject),
                None => self.say(Level::Info, "nothing needs attention"),
            },
            Act::Acknowledge => match self.alerts.acknowledge() {
                Some(item) => self.say(Level::Info, format!("acknowledged: {}", item.text)),
                None => self.say(Level::Info, "nothing needs attention"),
            },
            Act::ZoomIn => self.timeline.zoom_out(-1),
            Act::ZoomOut => self.timeline.zoom_out(1),
            Act::Earlier if self.past.is_some() => self.scrub(-1),
            Act::Later if self.past.is_some() => self.scrub(1),
            Act::Earlier if self.view == View::Fleet => self.timeline.pan(-1, self.now),
            Act::Later if self.view == View::Fleet => self.timeline.pan(1, self.now),
            Act::Present => self.return_to_now(),
            Act::Travel(travel) => self.travel(travel, argument),
            Act::Copy(what) => self.copy(what),
            Act::Save => self.save(argument),
            Act::Compare => match Compare::open(self) {
                Ok(overlay) => self.overlays.push(Box::new(overlay)),
                Err(why) => self.say(Level::Warning, why),
            },
            Act::Connect | Act::Disconnect if self.event_store.is_file() => {}
            Act::Connect => match argument {
                Some(runner) => self.effects.push(ConsoleEffect::Connect(runner.into())),
                None => self.say(Level::Warning, "say which: connect NAME, or connect ssh://HOST"),
            },
            Act::Disconnect => self.disconnect(argument.unwrap_or_default()),
            Act::Theme => self.effects.push(ConsoleEffect::Theme(argument.map(String::from))),
            Act::Redraw => self.effects.push(ConsoleEffect::Redraw),
            Act::Suspend if self.orders.pending_stops().next().is_some() => {
                self.say(
                    Level::Warning,
                    "not suspended: a stop is pending, and would not be resent",
                );
            }
            Act::Suspend => self.effects.push(ConsoleEffect::Suspend),
            Act::Palette => self.overlays.push(Box::new(Palette::default())),
            Act::Help => self.overlays.push(Box::new(Help::default())),
            Act::Quit if self.orders.pending_stops().next().is_none() => {
                self.effects.push(ConsoleEffect::Quit);
            }
            Act::Quit => self.ask_about_stops("Quit with stops unanswered?", "quit", Deed::Quit),
            Act::Abandon => {
                let deed = Deed::Abandon(self.orders.abandonments());
                self.ask_about_stops("Stop resending?", "stop resending", deed);
            }
            _ if act.methods().is_empty() => {}
            _ => control::command(self, Aim::of_key(act)),
        }
    }

    fn disconnect(&mut self, name: &str) {
        let names = Vec::from_iter(self.live_fleet().runners().map(|runner| runner.name.clone()));
        // A machine's name stands for all of its runners.
        let machine = format!("{name}/");
        let meant = names.iter().filter(|known| ***known == *name || known.starts_with(&machine));
        let meant = Vec::from_iter(meant.cloned());
        if meant.is_empty() {
            return self.say(Level::Warning, format!("say which of these: {}", names.join(", ")));
        }
        if self.orders.pending().flat_map(|ticket| &ticket.waiting).any(|to| meant.contains(to)) {
            let advice = format!("{} abandons a stop", self.key(Act::Abandon));
            return self.say(Level::Warning, format!("{name} has a command to answer; {advice}"));
        }
        self.effects.extend(meant.into_iter().map(ConsoleEffect::Disconnect));
        self.say(Level::Info, format!("dropped {name}; its robots carry on"));
    }

    fn ask_about_stops(&mut self, title: &str, verb: &'static str, deed: Deed) {
        let stops = self.orders.pending_stops();
        let named: Vec<_> = stops.map(|t| format!("{} ({})", t.label, t.silent())).collect();
        if named.is_empty() {
            return self.say(Level::Info, "no stop is pending");
        }
        self.asks_of_marks = false;
        let dialog = Confirm::new(title, verb, deed).naming(named);
        let warning = "They will not be sent again, and may or may not have arrived.";
        self.overlays.push(Box::new(dialog.noting(Tone::Warning, warning)));
    }

    pub fn show(&mut self, view: View) {
        (self.view, self.inspection) = (view, None);
        self.rebuild_rows();
    }

    /// A command would go to the marked rows.
    pub fn has_marks(&self) -> bool {
        self.inspection.is_none() && !self.list().marks.is_empty()
    }

    pub fn clear_marks(&mut self) {
        self.list_mut().marks.clear();
        self.rebuild_rows();
    }

    pub fn filter(&mut self, text: &str) {
        self.list_mut().set_filter(text);
        self.rebuild_rows();
    }

    pub fn reveal(&mut self, view: View, row: Row) {
        self.view = view;
        self.list_mut().marks.clear();
        self.list_mut().select(row);
        self.show(view);
    }

    pub fn jump(&mut self, subject: Subject) {
        match subject {
            Subject::Robot(id) => self.reveal(View::Fleet, Row::Robot(id)),
            Subject::Objective(id) => self.reveal(View::Objectives, Row::Objective(id)),
            Subject::Mission(runner, id) => {
                self.reveal(View::Missions, Row::Mission(MissionKey { runner, id }));
            }
            Subject::Runner(name) => {
                self.show(View::Log);
                self.filter(&name);
            }
        }
    }

    /// The keys move within the selected row's mission or story, not among the rows.
    pub fn is_inside(&self) -> bool {
        self.inspection.is_some() || self.reading().is_some()
    }

    pub fn step(&mut self, by: isize) {
        if self.read_on(by).is_some() {
            return;
        }
        let within = |place: usize, count: usize| {
            place.saturating_add_signed(by).min(count.saturating_sub(1))
        };
        let lines = views::inspected_lines(self).len();
        let inspected = self.inspection.as_ref().and_then(|open| self.mission(&open.mission));
        let steps = inspected.map_or(0, |(_, mission)| mission.step_count());
        match &mut self.inspection {
            Some(Inspection { line: Some(line), .. }) => *line = within(*line, lines),
            Some(open) => open.step = within(open.step, steps),
            None => {
                self.reach_row(self.list().cursor().unwrap_or(0).saturating_add_signed(by));
                self.list_mut().step(by);
            }
        }
    }

    pub fn go_in(&mut self) {
        if self.view == View::Agents {
            return self.read_deeper().unwrap_or_default();
        }
        let mut lines = views::inspected_lines(self);
        match &mut self.inspection {
            Some(Inspection { line: Some(line), unfolded, .. }) => {
                if let Some(path) = lines.get_mut(*line).and_then(|line| line.fold.take())
                    && !unfolded.remove(&path)
                {
                    unfolded.insert(path);
                }
            }
            Some(open) => open.line = Some(0),
            None => {
                match self.list().selected().cloned() {
                    Some(Row::Objective(id)) => {
                        self.show(View::Missions);
                        return self.filter(&id);
                    }
                    Some(Row::Log(key)) => return self.go_to_line(&key),
                    _ => {}
                }
                self.inspection =
                    targets::shown_mission(self).map(|(runner, mission)| Inspection {
                        mission: MissionKey::of(runner, mission),
                        step: targets::telling_step(mission).index,
                        line: None,
                        unfolded: Default::default(),
                        scroll: Default::default(),
                    });
            }
        }
    }

    fn go_back(&mut self) {
        if let Some(open) = &mut self.inspection {
            if open.line.take().is_none() {
                self.inspection = None;
            }
        } else if self.reading().is_some() {
            self.stop_reading();
        } else if !self.list().marks.is_empty() {
            self.clear_marks();
        } else if !self.list().filter.is_empty() {
            let objective = self.fleet.objective(&self.list().filter, self.now);
            let came_from = objective.filter(|_| self.view == View::Missions);
            let came_from = came_from.map(|objective| objective.record().id.clone());
            self.filter("");
            if let Some(id) = came_from {
                self.jump(Subject::Objective(id));
            }
        } else if self.view == View::Fleet {
            if !self.event_store.is_file() {
                self.return_to_now();
            }
        } else {
            self.show(View::Fleet);
        }
    }
}
