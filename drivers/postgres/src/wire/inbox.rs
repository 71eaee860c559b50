//! Bytes from the server, cut into messages in place.

use std::io;

use crate::error::malformed;

const HEADER: usize = 5;
const FIRST_SIZE: usize = 8 * 1024;
/// The buffer grows to this while reads fill it. Only a larger message takes it further.
const STREAMING_SIZE: usize = 128 * 1024;

/// One message. It is valid until the next read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub(crate) tag: u8,
    start: usize,
    end: usize,
}

pub(super) struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Inbox {
    pub(super) fn new() -> Self {
        Self {
            buffer: vec![0; FIRST_SIZE],
            start: 0,
            end: 0,
        }
    }

    /// The bytes that no frame has covered yet.
    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The next message, if all of it is here.
    #[inline]
    pub(super) fn take(&mut self) -> io::Result<Option<Frame>> {
        let Some(&[tag, length @ ..]) = self.unread().first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let size = match i32::from_be_bytes(length) {
            length @ 4.. => length as usize + 1,
            _ => return Err(malformed("length-prefixed")),
        };
        if size > self.end - self.start {
            return Ok(None);
        }
        let (start, end) = (self.start, self.start + size);
        self.start = end;
        Ok(Some(Frame { tag, start, end }))
    }

    /// Undoes the [`take`](Self::take) that gave `frame`.
    pub(super) fn put_back(&mut self, frame: Frame) {
        self.start = frame.start;
    }

    pub(super) fn message(&self, frame: Frame) -> &[u8] {
        &self.buffer[frame.start..frame.end]
    }

    #[inline]
    pub(super) fn body(&self, frame: Frame) -> &[u8] {
        &self.buffer[frame.start + HEADER..frame.end]
    }

    /// Room to read into, never empty. It grows with what has arrived, not with what a header
    /// claims, so a peer that is no PostgreSQL server cannot make it large.
    pub(super) fn spare(&mut self) -> &mut [u8] {
        let size = self.buffer.len();
        let was_full = self.end == size;
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if was_full && size < STREAMING_SIZE {
            self.buffer.resize(size * 2, 0);
        } else if self.end == size {
            let claimed = Body(&self.buffer[1..])
                .i32()
                .map_or(0, |length| length.max(0) as usize);
            let wanted = (claimed + STREAMING_SIZE).clamp(size + 1, size * 2);
            self.buffer.reserve_exact(wanted - size);
            self.buffer.resize(wanted, 0);
        }
        &mut self.buffer[self.end..]
    }

    pub(super) fn filled(&mut self, count: usize) {
        self.end += count;
    }

    /// Frees what a large message took. `last` was just taken, and is returned in its new place.
    pub(super) fn shrink(&mut self, last: Frame) -> Frame {
        if self.buffer.len() <= STREAMING_SIZE {
            return last;
        }
        let mut buffer = self.buffer[last.start..self.end].to_vec();
        (self.start, self.end) = (last.end - last.start, buffer.len());
        buffer.resize(self.end + FIRST_SIZE, 0);
        self.buffer = buffer;
        Frame {
            start: 0,
            end: self.start,
            ..last
        }
    }
}

/// Reads the fields of a message. Each method gives `None` if the message ends too soon.
pub(crate) struct Body<'a>(pub(crate) &'a [u8]);

impl<'a> Body<'a> {
    #[inline]
    pub(crate) fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    #[inline]
    pub(crate) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub(crate) fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Text up to a NUL.
    pub(crate) fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == 0)?;
        Some(&self.bytes(length + 1)?[..length])
    }
}
