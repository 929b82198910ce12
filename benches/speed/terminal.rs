//! The output, CPU and memory of the console in an 80×24 terminal, compared with `htop` and `btop`.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    figures::{Figures, median, ms_since},
    process::{cpu_ms, resident_mb},
    support::{machine::Machine, pty::Console},
};

const SETTLING: Duration = Duration::from_secs(3);
const WATCHED: Duration = Duration::from_secs(60);
const STARTS: usize = 30;

struct Cost {
    bytes_per_second: f64,
    /// The busiest second, counting the program's start-up.
    most_bytes_in_a_second: f64,
    cpu_ms_per_second: f64,
    most_mb: f64,
}

/// Starts another program, such as `htop`, with its default settings.
fn other(program: &str) -> Console {
    Console::start_with(|command, home| {
        command.get_argv_mut()[0] = program.into();
        command.env("HOME", home);
        command.env("XDG_CONFIG_HOME", home);
        command.env("LC_ALL", "C.UTF-8");
        command.env("TERM", "xterm-256color");
    })
}

/// Measures a running program. `proof` is text that must be on its screen, to show that it works.
fn watch(mut console: Console, proof: &str) -> Cost {
    let mut arrivals = Vec::new();
    let mut read = |console: &mut Console, span| {
        let (until, before) = (Instant::now() + span, arrivals.len());
        while console.read(until) {
            arrivals.push((Instant::now(), std::mem::take(&mut console.received).len()));
        }
        arrivals[before..].iter().map(|(_, bytes)| bytes).sum::<usize>() as f64
    };
    assert!(read(&mut console, SETTLING) > 0.0);
    let cpu_before = cpu_ms(console.pid());
    let bytes = read(&mut console, WATCHED);
    let in_a_second = |first: usize| {
        let end = arrivals[first].0 + Duration::from_secs(1);
        arrivals[first..].iter().take_while(|(at, _)| *at < end).map(|(_, bytes)| bytes).sum()
    };
    let most: usize = (0..arrivals.len()).map(in_a_second).max().unwrap();
    let cpu_ms = cpu_ms(console.pid()) - cpu_before;
    console.wait_for(proof);
    Cost {
        bytes_per_second: bytes / WATCHED.as_secs_f64(),
        most_bytes_in_a_second: most as f64,
        cpu_ms_per_second: cpu_ms / WATCHED.as_secs_f64(),
        most_mb: resident_mb(console.pid(), "VmHWM"),
    }
}

fn side_by_side<const N: usize>(starts: [(&(dyn Fn() -> Console + Sync), &str); N]) -> [Cost; N] {
    thread::scope(|scope| {
        starts
            .map(|(start, proof)| scope.spawn(move || watch(start(), proof)))
            .map(|one| one.join().unwrap())
    })
}

pub fn idle(figures: &mut Figures) {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let start = || Console::start_with(|command, _| command.env("REINS_HOME", machine.home()));
    let mut took = [(); 2].map(|()| Vec::new());
    for _ in 0..STARTS {
        let began = Instant::now();
        let mut console = start();
        for (shown, took) in ["q quit", "arm"].into_iter().zip(&mut took) {
            console.wait_for(shown);
            took.push(ms_since(began));
        }
        console.press("q").finish();
    }
    figures.at_most("start to first frame: median", median(&took[0]), "ms", 30.0);
    figures.note("start to the robots' lanes: median", median(&took[1]), "ms");

    let showing = |key: &str| {
        let mut console = start();
        console.press(key);
        console
    };
    let [reins, inbox, map, report, htop] = side_by_side([
        (&start, "● sim"),
        (&|| showing("6"), "Nothing needs attention"),
        (&|| showing("7"), "→amr"),
        (&|| showing("8"), "Last 8h"),
        (&|| other("htop"), "Load average"),
    ]);
    for (view, cost) in [("Inbox", inbox), ("Map", map), ("Report", report)] {
        figures.at_most(
            &format!("{view} writes"),
            cost.bytes_per_second,
            "bytes/s",
            htop.bytes_per_second.round(),
        );
        figures.note(&format!("{view}'s CPU"), cost.cpu_ms_per_second, "ms/s");
    }
    figures.note("reins writes", reins.bytes_per_second, "bytes/s");
    figures.note("htop writes", htop.bytes_per_second, "bytes/s");
    figures.at_most("ratio", reins.bytes_per_second / htop.bytes_per_second, "×", 1.0);
    figures.note("reins's CPU", reins.cpu_ms_per_second, "ms/s");
    figures.note("htop's CPU", htop.cpu_ms_per_second, "ms/s");
    figures.at_most("ratio", reins.cpu_ms_per_second / htop.cpu_ms_per_second, "×", 1.0);
    figures.at_most("most resident", reins.most_mb, "MB", 15.0);
}

pub fn demo(figures: &mut Figures) {
    let start = |flags: &[&str], key: &str| {
        let mut console =
            Console::start_with(|command, _| command.args([&["demo"], flags].concat()));
        console.press(key);
        console
    };
    let slow = ["--low-bandwidth"];
    for (key, view, proof) in [
        ("1", "Fleet", "ROBOT"),
        ("6", "Inbox", "WHAT"),
        ("7", "Map", "keep out"),
        ("8", "Report", "by cause"),
    ] {
        let [reins, slow, btop] = side_by_side([
            (&|| start(&[], key), proof),
            (&|| start(&slow, key), proof),
            (&|| other("btop"), "CPU"),
        ]);
        figures.note(&format!("{view}: the demo writes"), reins.bytes_per_second, "bytes/s");
        figures.note("btop writes", btop.bytes_per_second, "bytes/s");
        figures.at_most("ratio", reins.bytes_per_second / btop.bytes_per_second, "×", 1.0);
        figures.note("with --low-bandwidth", slow.bytes_per_second, "bytes/s");
        figures.at_most("in its busiest second", slow.most_bytes_in_a_second, "bytes", 600.0);
    }
}
