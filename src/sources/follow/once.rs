//! Reads another system's file or folder once, as a recording.

use std::{io, sync::mpsc};

use super::{
    Follower, Kind,
    intake::{Intake, RecordBatch},
    unknown_kind,
};
use crate::{
    protocol::{Body, Event, Level},
    recording::{
        Recording, RecordingBuilder,
        spool::{self, Spool},
    },
};

/// Each file of a folder may have 100 warnings, so the total needs a limit of its own.
const MAX_WARNINGS: usize = 1_000;

impl Follower {
    pub fn read(mut self) -> io::Result<Recording> {
        let (sender, batches) = mpsc::sync_channel(1);
        let mut intake = Intake::new(move |batch| drop(sender.send(batch)));
        intake.is_single_pass = true;
        let (kind, name) = (self.kind(), self.name());
        let mut recording = std::thread::scope(|scope| {
            let sort = move || sorted(batches.into_iter(), kind, name);
            let sorting = std::thread::Builder::new().spawn_scoped(scope, sort)?;
            self.read_into(intake)?;
            sorting.join().map_err(|_| io::Error::other("its records could not be sorted"))?
        })?;
        recording.warnings.extend(self.skipped().words().map(|words| format!("in all: {words}")));
        Ok(recording)
    }

    fn read_into(&mut self, mut intake: Intake) -> io::Result<()> {
        let reader = self.reader.as_mut().ok_or_else(|| unknown_kind("it is empty"))?;
        reader.poll(&self.path, &mut intake)?;
        self.finish(&mut intake);
        intake.flush();
        Ok(())
    }
}

/// Sorts the records by time, and numbers them.
fn sorted(
    batches: impl Iterator<Item = RecordBatch>,
    kind: Option<Kind>,
    runner: &str,
) -> io::Result<Recording> {
    let (mut spool, mut order, mut warnings) = (Spool::default(), Vec::new(), Vec::new());
    for (at, body) in batches.flatten() {
        match body {
            Body::Notice(notice) if notice.level == Level::Info => {}
            Body::Notice(_) if warnings.len() == MAX_WARNINGS => {}
            Body::Notice(notice) => warnings.push(notice.message),
            body => {
                let clock = body.plan().and_then(|plan| plan.version_clock).unwrap_or(0);
                let place = spool.push(&Event::new(0, at, body).json)?;
                spool::push_key(&mut order, (at, clock, place))?;
            }
        }
    }
    // Grackle's events keep their order in the log, which matters more than their timestamps.
    if kind != Some(Kind::Grackle) {
        order.sort_unstable();
    }
    let (mut spool, mut builder) = (spool.into_reader()?, RecordingBuilder::default());
    for ((at, _, place), seq) in order.into_iter().zip(1..) {
        builder.add(runner, Event::new(seq, at, Event::decode(spool.read(place)?).body).into())?;
    }
    let mut recording = builder.finish()?;
    recording.warnings = warnings;
    Ok(recording)
}
