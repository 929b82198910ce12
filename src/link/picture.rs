//! Fetches one picture, a page at a time.

use super::{Update, paging::PageSize};
use crate::protocol::{PicturePage, PictureQuery, Refusal, limits};

#[derive(Debug, Default)]
pub struct PictureLoader {
    /// The picture's id, and as much of its base64 text as has come.
    wanted: Option<(String, String)>,
    /// The id and the offset of the page that has been asked for.
    in_flight: Option<(String, usize)>,
    page_size: PageSize,
}

impl PictureLoader {
    pub fn want(&mut self, picture_id: Option<String>) {
        self.wanted = picture_id.map(|id| (id, String::new()));
    }

    pub fn link_dropped(&mut self) {
        self.in_flight = None;
    }

    pub fn next_query(&mut self) -> Option<PictureQuery> {
        let (id, so_far) = self.wanted.as_ref().filter(|_| self.in_flight.is_none())?;
        let (picture_id, offset) = self.in_flight.insert((id.clone(), so_far.len())).clone();
        Some(PictureQuery { picture_id, offset, max_bytes: self.page_size.bytes() })
    }

    pub fn receive(&mut self, page: Result<PicturePage, Refusal>, took_ms: u64) -> Option<Update> {
        self.page_size.adapt(took_ms);
        let asked = self.in_flight.take()?;
        let (picture_id, mut so_far) =
            self.wanted.take_if(|(id, so_far)| (&*id, so_far.len()) == (&asked.0, asked.1))?;
        let base64 = match page {
            Ok(_) if so_far.len() > 2 * limits::PICTURE_BYTES => Err("it is too large".into()),
            Ok(PicturePage { data, next: Some(_) }) if !data.is_empty() => {
                so_far += &data;
                self.wanted = Some((picture_id, so_far));
                return None;
            }
            Ok(last) => Ok(so_far + &last.data),
            Err(refusal) => Err(refusal.message),
        };
        Some(Update::Picture { picture_id, base64 })
    }
}
