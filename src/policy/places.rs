//! Where a policy's zones are, and where a dispatch would go, for drawing them on a map.

use serde_json::Value;

use super::{
    Policy,
    reading::Reading,
    zone::{Point, Zone},
};

impl Policy {
    /// Lists the zones, each with whether robots must keep out of it.
    pub fn all_zones(&self) -> impl Iterator<Item = (&Zone, bool)> {
        self.keep_out.iter().map(|it| (it, true)).chain(self.keep_in.iter().map(|it| (it, false)))
    }
}

/// The first place that these inputs name, with its frame if they give one.
pub fn destination(inputs: &Value) -> Option<(Point, Option<&str>)> {
    let mut places = Reading::of([inputs].into_iter()).destinations.into_iter();
    places.find_map(|place| Some((place.point.ok()?, place.frame)))
}
