//! Collects a body in memory, and moves it to the spool file when the memory budget has no room for it.

use std::io;

use mannerly_core::response::BodyContent;

use crate::memory_budget::Reservation;
use crate::spool::{Spool, SpooledBody};

pub(crate) struct BodyBuffer<'a> {
    spool: &'a Spool,
    reservation: &'a mut Reservation,
    expected_bytes: usize,
    received_bytes: usize,
    bytes: Vec<u8>,
    spooled_body: Option<SpooledBody>,
}

impl<'a> BodyBuffer<'a> {
    pub fn new(spool: &'a Spool, reservation: &'a mut Reservation, expected_bytes: usize) -> Self {
        reservation.reserve_read_buffer(expected_bytes as u64);
        let (bytes, spooled_body) = match reservation.try_reserve_buffer(expected_bytes) {
            true => (Vec::with_capacity(expected_bytes), None),
            false => (Vec::new(), Some(spool.create_body())),
        };
        Self { spool, reservation, expected_bytes, received_bytes: 0, bytes, spooled_body }
    }

    pub fn append_chunk(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.received_bytes += chunk.len();
        self.reservation.reserve_read_buffer(self.received_bytes.max(self.expected_bytes) as u64);
        if let Some(spooled_body) = &mut self.spooled_body {
            return spooled_body.append_bytes(chunk);
        }
        if self.reservation.try_reserve_buffer(self.received_bytes) {
            self.bytes.extend_from_slice(chunk);
            return Ok(());
        }
        self.reservation.release_buffer();
        let spooled_body = self.spooled_body.insert(self.spool.create_body());
        spooled_body.append_bytes(&std::mem::take(&mut self.bytes))?;
        spooled_body.append_bytes(chunk)
    }

    pub fn into_content(self) -> BodyContent {
        match self.spooled_body {
            Some(spooled_body) => BodyContent::Stored(Box::new(spooled_body)),
            None => BodyContent::InMemory(self.bytes.into()),
        }
    }
}
