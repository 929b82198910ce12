//! Fetches the picture that is on screen, and no other, and saves it.

use super::{focus::ShownPicture, picture::DecodedPicture, prelude::*};
use crate::protocol::{Picture, limits};

/// Takes the picture that the last frame had a place for.
pub fn look_at(ui: &mut UiState, wanted: Option<(RunnerName, Picture)>) {
    let shown = ui.picture.as_ref().map(|shown| &shown.picture);
    if shown == wanted.as_ref().map(|(_, picture)| picture) {
        return;
    }
    if let Some(unfinished) = ui.picture.take().filter(|shown| shown.decoded.is_none()) {
        ui.request(unfinished.runner, LinkRequest::Picture(None));
    }
    let Some((runner, picture)) = wanted else { return };
    let fault = match ui.live_fleet().runner(&runner) {
        _ if picture.bytes > limits::PICTURE_BYTES => {
            Some("it is over the limit of 8 MiB, and was not kept")
        }
        _ if ui.event_store.is_file() => Some("a recording has no pictures"),
        Some(runner) if !runner.has_exited() => None,
        _ => Some("its runner has exited"),
    };
    if fault.is_none() {
        ui.request(runner.clone(), LinkRequest::Picture(Some(picture.picture_id.clone())));
    }
    ui.picture = Some(ShownPicture { runner, picture, decoded: fault.map(|it| Err(it.into())) });
}

pub fn fetched(ui: &mut UiState, picture_id: &str, base64: &Result<String, String>) {
    match base64.clone() {
        Ok(base64) => {
            ui.effects.push(ConsoleEffect::Decode { picture_id: picture_id.into(), base64 })
        }
        Err(cause) => decoded(ui, picture_id, Err(cause)),
    }
}

pub fn decoded(ui: &mut UiState, picture_id: &str, decoded: Result<DecodedPicture, String>) {
    if let Some(shown) = ui.picture.as_mut().filter(|shown| shown.picture.picture_id == picture_id)
    {
        shown.decoded = Some(decoded);
    }
}

pub fn save(ui: &mut UiState) {
    let Some(ShownPicture { picture, decoded, .. }) = &ui.picture else {
        return ui.warn("no picture is on screen: select an agent's call that returned one");
    };
    match decoded {
        Some(Ok(DecodedPicture { file, extension, .. })) => {
            let (id, file) = (picture.picture_id.clone(), file.clone());
            ui.effects.push(ConsoleEffect::SavePicture(super::export::PictureExport {
                id,
                extension,
                file,
            }));
        }
        Some(Err(cause)) => ui.warn(format!("NOT SAVED: {cause}")),
        None => ui.warn("NOT SAVED: the picture is still loading"),
    }
}
