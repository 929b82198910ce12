//! Keeps the newest pictures that an agent was given, in memory, until a console asks for one.

use hashlink::LinkedHashMap;

use crate::protocol::{Picture, PicturePage, PictureQuery, Refusal, RefusalCode, limits};

/// The most base64 text that is kept. Beyond this, the oldest pictures are dropped.
const MAX_BYTES: usize = 32 << 20;
const MAX_PICTURES: usize = 1_000;
const MAX_PAGE_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct PictureStore {
    base64_by_id: LinkedHashMap<String, String>,
    bytes: usize,
}

impl PictureStore {
    pub fn add(&mut self, picture: Picture, base64: String) {
        if picture.bytes > limits::PICTURE_BYTES {
            return;
        }
        self.bytes += base64.len();
        self.base64_by_id.insert(picture.picture_id, base64);
        while (self.bytes > MAX_BYTES || self.base64_by_id.len() > MAX_PICTURES)
            && let Some((_, oldest)) = self.base64_by_id.pop_front()
        {
            self.bytes -= oldest.len();
        }
    }

    pub fn page(&self, query: &PictureQuery) -> Result<PicturePage, Refusal> {
        let gone = "the runner no longer has it: it keeps only its newest, and none over a restart";
        let whole = self.base64_by_id.get(&query.picture_id);
        let whole = whole.ok_or_else(|| RefusalCode::NotFound.because(gone))?;
        let rest = whole.get(query.offset..).unwrap_or_default();
        let length = rest.ceil_char_boundary(query.max_bytes.clamp(1, MAX_PAGE_BYTES));
        let next = (length < rest.len()).then(|| query.offset + length);
        Ok(PicturePage { data: rest[..length].into(), next })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_comes_in_pages_until_newer_ones_push_it_out() {
        let mut store = PictureStore::default();
        let mut add = |base64: String| {
            let picture = Picture::new("image/png", &base64);
            store.add(picture.clone(), base64);
            picture.picture_id
        };
        let [old, _, _, _, small, huge] = [10 << 20, 10 << 20, 10 << 20, 10 << 20, 8, 12 << 20]
            .map(|length| add("A".repeat(length)));
        let page = |picture_id: &String, offset| {
            let query = PictureQuery { picture_id: picture_id.clone(), offset, max_bytes: 5 };
            store.page(&query).map(|page| (page.data.len(), page.next)).map_err(|it| it.code)
        };
        assert_eq!([page(&small, 0), page(&small, 5)], [Ok((5, Some(5))), Ok((3, None))]);
        assert_eq!([page(&old, 0), page(&huge, 0)], [Err(RefusalCode::NotFound); 2]);
        assert!(store.bytes <= MAX_BYTES);
    }
}
