//! The figures of `docs/performance.md`. `cargo bench` prints them all, and
//! `cargo bench -- frame idle` only those rows. It fails if a target is missed.

#![cfg(test)]

#[path = "../../tests/agenticros/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod agenticros;
mod attach;
mod field;
mod figures;
mod fold;
mod frame;
mod halt;
mod halt_all;
mod latency;
mod memory;
mod policy;
mod process;
mod relay;
mod report;
mod runners;
mod script;
mod seek;
mod site;
mod site_runners;
#[path = "../../tests/binary/support/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;
mod terminal;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitCode,
};

use figures::Figures;

/// The same allocator as the binary uses, so that the figures apply to it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Row = (&'static str, fn(&mut Figures));

const ROWS: [Row; 22] = [
    ("halt", halt::run),
    ("all-robots", halt_all::robots),
    ("all-runners", halt_all::runners),
    ("all-slow", halt_all::slow_link),
    ("cancel", attach::cancel),
    ("key", latency::cancel_key),
    ("screen", latency::to_screen),
    ("step", attach::step),
    ("proxy", relay::cost),
    ("stream", relay::stream),
    ("policy", policy::run),
    ("fold", fold::run),
    ("frame", frame::run),
    ("console-memory", memory::console),
    ("runner-memory", memory::runner),
    ("idle", terminal::idle),
    ("demo", terminal::demo),
    ("seek", seek::run),
    ("report", report::run),
    ("ssh", field::run),
    ("site", site::run),
    ("site-frame", site::frame),
];

fn main() -> ExitCode {
    let names = ROWS.map(|(name, _)| name);
    let (flags, chosen): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    // `cargo test --all-targets` also runs this program, unoptimised, and then nothing is measured.
    if !flags.contains(&"--bench".into()) {
        return ExitCode::SUCCESS;
    }
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no row `{unknown}`; the rows are {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let mut figures = Figures::default();
    for (name, measure) in ROWS {
        if chosen.is_empty() || chosen.contains(&name.into()) {
            println!("{name}");
            // A row that cannot be measured has missed, and must not cost the rows after it.
            figures.has_missed |= catch_unwind(AssertUnwindSafe(|| measure(&mut figures))).is_err();
        }
    }
    if figures.has_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
