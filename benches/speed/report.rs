//! How long a report on a recording of a million events takes, against only loading it.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use crate::{
    figures::{Figures, median, ms_taken},
    runners::{ROBOTS, RUNNERS},
    script::Script,
    support::{machine::Machine, pty::Console},
};

const EVENTS: usize = 1_000_000;
const RUNS: usize = 5;

pub fn run(figures: &mut Figures) {
    let machine = Machine::new();
    let path = machine.write("shift.jsonl", "");
    let mut file = BufWriter::new(File::create(&path).unwrap());
    let mut script = Script::new(RUNNERS, ROBOTS);
    writeln!(file, r#"{{"reins_recording":1}}"#).unwrap();
    for number in 0..EVENTS * RUNNERS / ROBOTS {
        let turn = script.turn(1_790_000_000_000 + number as i64 * 200, 2_000);
        for event in turn.events {
            writeln!(file, r#"{{"runner":"dock-{}",{}"#, turn.runner, &event[1..]).unwrap();
        }
    }
    file.flush().unwrap();
    let mut took = [(); 2].map(|()| Vec::new());
    for _ in 0..RUNS {
        let mut console = None;
        took[0].push(ms_taken(|| {
            let opened =
                Console::start_with(|command, _| command.args(["open".as_ref(), path.as_os_str()]));
            console.insert(opened).wait_for("NOT LIVE");
        }));
        drop(console);
        took[1].push(ms_taken(|| {
            assert_eq!(machine.json(&["report", "shift.jsonl"])["steps"], 273_000);
        }));
    }
    let [open_ms, report_ms] = took.map(|took| median(&took));
    figures.note("`reins open`, to its first frame", open_ms, "ms");
    figures.note("`reins report`", report_ms, "ms");
    figures.at_most("ratio", report_ms / open_ms, "×", 1.5);
}
