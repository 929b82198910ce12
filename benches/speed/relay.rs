//! What the proxy and the relay add to a call, and how soon a halt ends a stream of ros-mcp.

use crate::{
    attach::Rig,
    figures::{Figures, median, percentile},
    halt::on_ros2,
};

pub fn cost(figures: &mut Figures) {
    let mut rig = Rig::start("proxy");
    for (what, target_ms) in [
        ("the proxy, a call that reads", Some(0.5)),
        ("the proxy, a call that acts", Some(0.5)),
        ("the relay, a service call", Some(0.5)),
        ("the relay, with a new connection", None),
    ] {
        let (alone, attached) = (median(&rig.samples()), median(&rig.samples()));
        figures.note(&format!("{what}: alone, median"), alone, "ms");
        let (name, cost) = (format!("{what}: cost of reins"), attached - alone);
        match target_ms {
            Some(target_ms) => figures.at_most(&name, cost, "ms", target_ms),
            None => figures.note(&name, cost, "ms"),
        }
    }
}

pub fn stream(figures: &mut Figures) {
    let took = on_ros2("stream.mjs", "rosbridge").samples();
    figures.note("a halt to the zero after the last velocity, median", median(&took), "ms");
    figures.at_most("the same, worst", percentile(&took, 100), "ms", 50.0);
}
