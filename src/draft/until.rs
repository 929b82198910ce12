//! Checks the `until` template, which ends an objective. One that can never be true would use up
//! the objective's whole budget on work that had already succeeded.

use color_eyre::eyre::{OptionExt, Result, bail, eyre};

use super::{hint, template};
use crate::protocol::{Capability, Mission};

pub fn check_until(until: &str, mission: &Mission, known: Option<&[Capability]>) -> Result<()> {
    // A template with text around it resolves to a string that is not empty, which is always true.
    let template::Reference { step, field } = template::sole(until)
        .ok_or_eyre("until takes one template and nothing else: '{{STEP.outputs.FIELD}}'")?;
    let Some(named) = mission.steps().iter().find(|each| each.id == step) else {
        let hint = hint(&step, mission.steps().iter().map(|each| each.id.as_str()));
        bail!("until: the mission has no step `{step}`{hint}");
    };
    let capability = known.unwrap_or_default().iter().find(|each| each.id == named.capability);
    match capability.and_then(|capability| capability.outputs.as_ref()) {
        Some(outputs) if !outputs.contains_key(&field) => {
            let hint = hint(&field, outputs.keys().map(String::as_str));
            Err(eyre!("until: step `{step}` has no output `{field}`{hint}"))
        }
        _ => Ok(()),
    }
}
