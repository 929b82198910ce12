//! Sizes the pages of a long transfer, so that none keeps a stop's reply waiting on a slow link.

/// This takes half a second at 64 kbit/s, which is as long as a page may delay a stop's reply.
const SMALLEST_BYTES: usize = 4 << 10;
const LARGEST_BYTES: usize = 256 << 10;
const QUICK_MS: u64 = 100;
const SLOW_MS: u64 = 500;

#[derive(Debug)]
pub struct PageSize(usize);

impl Default for PageSize {
    fn default() -> Self {
        Self(SMALLEST_BYTES)
    }
}

impl PageSize {
    pub fn bytes(&self) -> usize {
        self.0
    }

    pub fn adapt(&mut self, took_ms: u64) {
        let bytes = match took_ms {
            ..QUICK_MS => self.0 * 4,
            SLOW_MS.. => self.0 / 2,
            _ => self.0,
        };
        self.0 = bytes.clamp(SMALLEST_BYTES, LARGEST_BYTES);
    }
}
