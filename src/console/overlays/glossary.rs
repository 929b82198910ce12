//! The second page of the help: what the screen's words mean, and how to write a filter.

/// Each entry is a section's heading, and its words with their meanings.
pub const SECTIONS: [(&str, &[(&str, &str)]); 4] = [
    (
        "Robots",
        &[
            ("unsafe", "A stop is not working, or it was left moving"),
            ("unknown", "Its runner or its link is silent"),
            ("failing", "Its last mission failed; 3× is three in a row"),
            ("asking", "It waits for your approval before it moves"),
            ("halted", "Stopped, and all work is refused until a release"),
            ("locked", "Halted until each who locked it has released it"),
            ("paused", "Its mission is held before the next step"),
            ("still", "The robot itself reports that it is not moving"),
            ("FAIL", "The share of its last 20 missions that failed"),
            ("BATT", "Its battery; ~61% is a reading over 5s old"),
        ],
    ),
    (
        "Work",
        &[
            ("runner", "The process that is in charge of some robots"),
            ("site", "Runners that are reached through one broker"),
            ("agent", "An LLM that starts work by calling tools"),
            ("mission", "A list of steps that run in order"),
            ("capability", "What a step does, such as navigate_to"),
            ("try 2/3", "The second attempt at a step, of three allowed"),
            ("objective", "A mission that is run again until it succeeds"),
            ("round", "One run for an objective, or one call by an agent"),
            ("budget", "The most rounds that may run without a person"),
            ("lost", "Nobody knows how the mission ended"),
            ("policy", "Limits that a runner enforces by itself"),
        ],
    ),
    (
        "Commands",
        &[
            ("PENDING", "Sent, and the runner has not answered yet"),
            ("accepted", "The runner has it; the robot may still be moving"),
            ("stale", "Nothing heard from the runner for this long"),
            ("verified", "The name was proved, and not only claimed"),
            ("ack", "Acknowledge: seen, so off the inbox until it recurs"),
        ],
    ),
    (
        "Filters",
        &[
            ("blocked", "Rows that have this word, or failed with it"),
            ("!arm", "Rows that do not; it works before any term"),
            ("robot:a,b*", "Robot a, or any whose name begins with b"),
            ("state:idle", "Also runner: mission: capability: cause: by:"),
            ("battery<20", "Also speed and fail, with < or >"),
        ],
    ),
];
