//! Generates a fleet's events. Each robot runs three-step missions, and every seventh mission
//! fails.

pub const MISSION_EVENTS: usize = 11;
const STEPS: [&str; 3] = ["shelf", "dock", "home"];

pub struct Script {
    runners: usize,
    robots_each: usize,
    turns: usize,
}

/// A batch of events from one runner: the next event of each of its robots.
pub struct Batch {
    pub runner: usize,
    pub last_seq: usize,
    pub events: Vec<String>,
}

impl Script {
    pub fn new(runners: usize, robots: usize) -> Self {
        Self { runners, robots_each: robots / runners, turns: 0 }
    }

    /// Returns the next runner's batch, stamped `at`. Steps that end in it have lasted `step_ms`.
    pub fn turn(&mut self, at: i64, step_ms: i64) -> Batch {
        let (round, runner) = (self.turns / self.runners, self.turns % self.runners);
        self.turns += 1;
        let events = (0..self.robots_each).map(|place| {
            let seq = round * self.robots_each + place + 1;
            let fields = fields(runner * self.robots_each + place, round, at - step_ms, step_ms);
            format!(r#"{{"seq":{seq},"at":{at},{fields}}}"#)
        });
        Batch { runner, last_seq: (round + 1) * self.robots_each, events: events.collect() }
    }
}

impl Batch {
    pub fn alert(runner: usize, seq: usize, message: &str) -> Self {
        let fields = format!(r#""type":"notice","level":"alert","message":"{message}""#);
        let event = format!(r#"{{"seq":{seq},"at":{},{fields}}}"#, wall_ms());
        Self { runner, last_seq: seq, events: vec![event] }
    }

    pub fn message(&self) -> String {
        let events = self.events.join(",");
        format!(r#"{{"jsonrpc":"2.0","method":"events","params":{{"events":[{events}]}}}}"#)
    }
}

pub fn wall_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// An event's fields, formatted as text. Building a `Value` would be as slow as the console under
/// test.
fn fields(robot: usize, round: usize, started_at: i64, step_ms: i64) -> String {
    let (number, stage) = (round / MISSION_EVENTS, round % MISSION_EVENTS);
    let mission = format!(r#""mission_id":"mn_{robot:08x}{number:016x}""#);
    let ending = if (number + robot).is_multiple_of(7) { "error" } else { "ok" };
    let inputs = format!(r#""inputs":{{"x":{},"y":1.5,"frame":"map"}}"#, number % 40);
    let (x, y) = ((robot * 7 + number) % 80, (robot * 3 + stage) % 50);
    let telemetry = || {
        let pose = format!(r#""pose":{{"x":{x},"y":{y},"heading":{stage},"at":{started_at}}}"#);
        format!(r#""telemetry":{{{pose},"battery":{{"percent":{},"at":{started_at}}}}}"#, x + 20)
    };
    let robot = format!(r#""robot_id":"amr-{robot}""#);
    let step = |name| format!(r#""id":"{name}","capability":"navigate_to",{inputs}"#);
    let index = stage.saturating_sub(2) / 2;
    match stage {
        0 => {
            let steps = STEPS.map(step).join("},{");
            let plan = format!(r#"{{"name":"fetch the box",{robot},"steps":[{{{steps}}}]}}"#);
            format!(r#""type":"mission_started",{mission},"mission":{plan},"by":"agent""#)
        }
        1 => format!(
            r#""type":"robot_updated",{robot},"motion":["/navigate_to_pose"],{}"#,
            telemetry()
        ),
        2 | 4 | 6 => format!(
            r#""type":"step_started",{mission},"step_index":{index},"attempt":1,{robot},{inputs}"#
        ),
        3 | 5 | 7 => {
            let outcome = match (index, ending) {
                (2, "error") => r#""status":"error","error":"path blocked""#,
                _ => r#""status":"ok","outputs":{"reached":true,"pose":{"x":4,"y":1.5,"yaw":0}}"#,
            };
            let result = format!(r#"{{{},{outcome},"duration_ms":{step_ms}}}"#, step(STEPS[index]));
            let place = format!(r#""started_at":{started_at},"step_index":{index},"step_total":3"#);
            format!(
                r#""type":"transcript","entry":{{{mission},{robot},{place},"result":{result}}}"#
            )
        }
        8 => format!(r#""type":"mission_finished",{mission},"result":{{"status":"{ending}"}}"#),
        9 => format!(r#""type":"robot_updated",{robot},{}"#, telemetry()),
        _ => format!(r#""type":"stop_sent",{robot},"ok":true,"detail":"zero sent to cmd_vel""#),
    }
}
