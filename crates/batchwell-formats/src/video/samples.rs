//! The samples of a track in the order of decoding, from its tables and from the file's fragments.
//! A sample is the encoded form of one frame.

use batchwell_column::{Result, check_room, ensure};

use super::boxes::{Fields, damaged};

/// Over three days at 60 frames a second.
pub(super) const MOST_FRAMES: u64 = 1 << 24;
const IS_NOT_A_KEYFRAME: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) offset: u64,
    /// When it is shown, in the ticks of its track.
    pub(super) time: i64,
    pub(super) size: u32,
    pub(super) is_key: bool,
}

#[derive(Default)]
pub(super) struct Samples {
    pub(super) all: Vec<Sample>,
    /// When the next sample is decoded.
    clock: i64,
}

/// Each value of a table of counts and values, so many times.
fn repeated<'a>(
    table: Fields<'a>,
    value: fn(&mut Fields<'a>) -> Result<i64>,
) -> Result<impl Iterator<Item = i64>> {
    let run = |mut entry: Fields<'a>| Ok((entry.number(4)? as usize, value(&mut entry)?));
    let runs = table.table(8)?.map(run).collect::<Result<Vec<_>>>()?;
    Ok(runs.into_iter().flat_map(|(count, value)| std::iter::repeat_n(value, count)))
}

impl Samples {
    /// Each sample takes at least a byte of a file of `file_bytes`.
    fn make_room(&mut self, more: u64, file_bytes: u64) -> Result<()> {
        let count = self.all.len() as u64 + more;
        ensure!(
            count <= file_bytes,
            Format,
            "{}",
            damaged(format_args!("it counts {count} frames in {file_bytes} bytes"))
        );
        ensure!(
            count <= MOST_FRAMES,
            Format,
            reason = Unsupported,
            "it has over {MOST_FRAMES} frames, which is the limit; cut it into parts"
        );
        check_room(more as usize * size_of::<Sample>())
    }

    fn push(&mut self, offset: &mut u64, size: u64, (duration, delay): (i64, i64), is_key: bool) {
        self.all.push(Sample {
            offset: *offset,
            time: self.clock.saturating_add(delay),
            size: size as u32,
            is_key,
        });
        (*offset, self.clock) = (offset.saturating_add(size), self.clock.saturating_add(duration));
    }

    pub(super) fn of_tables(tables: Fields<'_>, file_bytes: u64) -> Result<Self> {
        let (mut own, mut sizes) = (Self::default(), tables.needed(&[b"stsz"])?);
        let (one_size, count) = (sizes.take(4).and_then(|_| sizes.number(4))?, sizes.number(4)?);
        own.make_room(count, file_bytes)?;
        let mut durations =
            repeated(tables.needed(&[b"stts"])?, |entry| Ok(entry.number(4)? as i64))?;
        let delays = tables
            .find(&[b"ctts"])?
            .map(|table| repeated(table, |entry| entry.signed(4)))
            .transpose()?;
        let (mut delays, keys) = (delays.into_iter().flatten(), tables.find(&[b"stss"])?);
        let (chunks, offset_bytes) = match tables.find(&[b"co64"])? {
            Some(table) => (table, 8),
            None => (tables.needed(&[b"stco"])?, 4),
        };
        let run = |mut entry: Fields<'_>| Ok((entry.number(4)?, entry.number(4)?));
        let runs = tables.needed(&[b"stsc"])?.table(12)?.map(run).collect::<Result<Vec<_>>>()?;
        for (mut chunk, number) in chunks.table(offset_bytes)?.zip(1..) {
            let (mut offset, run) =
                (chunk.number(offset_bytes)?, runs.partition_point(|(first, _)| *first <= number));
            for _ in
                0..runs[..run].last().map_or(0, |(_, each)| *each).min(count - own.all.len() as u64)
            {
                let duration =
                    durations.next().ok_or_else(|| damaged("some frames have no time"))?;
                let size = if one_size == 0 { sizes.number(4)? } else { one_size };
                own.push(&mut offset, size, (duration, delays.next().unwrap_or(0)), keys.is_none());
            }
        }
        ensure!(own.all.len() as u64 == count, Format, "{}", damaged("some frames have no place"));
        for mut entry in keys.map(|keys| keys.table(4)).transpose()?.into_iter().flatten() {
            let sample = own.all.get_mut((entry.number(4)? as usize).wrapping_sub(1));
            sample.ok_or_else(|| damaged("a keyframe is not among the frames"))?.is_key = true;
        }
        Ok(own)
    }

    /// Adds the samples that the fragment at byte `start` has of the track `id`. `movie` has the defaults.
    pub(super) fn add_fragment(
        &mut self,
        (fragment, start): (Fields<'_>, u64),
        movie: Fields<'_>,
        id: u64,
        file_bytes: u64,
    ) -> Result<()> {
        let mut offset = start;
        for part in fragment.children()?.into_iter().filter(|part| part.name == *b"traf") {
            let mut header = part.needed(&[b"tfhd"])?;
            let ((_, flags), own_id) = (header.time_bytes_and_flags()?, header.number(4)?);
            let [duration, size, kind] = defaults(movie, own_id)?;
            let mut stated = |flag: u64, len, usual| {
                if flags & flag == 0 { Ok(usual) } else { header.number(len) }
            };
            let base = stated(1, 8, if flags & 0x2_0000 == 0 { offset } else { start })?;
            stated(2, 4, 0)?;
            let usual = [stated(8, 4, duration)?, stated(0x10, 4, size)?, stated(0x20, 4, kind)?];
            // Another track matters only for where its bytes end.
            let mut others = Self::default();
            let samples = if own_id == id { &mut *self } else { &mut others };
            if let Some(mut time) = part.find(&[b"tfdt"])? {
                samples.clock =
                    time.time_bytes_and_flags().and_then(|(len, _)| time.number(len))? as i64;
            }
            offset = base;
            for run in part.children()?.into_iter().filter(|run| run.name == *b"trun") {
                samples.add_run(run, (base, &mut offset), usual, file_bytes)?;
            }
        }
        Ok(())
    }

    fn add_run(
        &mut self,
        mut run: Fields<'_>,
        (base, offset): (u64, &mut u64),
        [duration, size, kind]: [u64; 3],
        file_bytes: u64,
    ) -> Result<()> {
        let ((_, flags), count) = (run.time_bytes_and_flags()?, run.number(4)?);
        self.make_room(count, file_bytes)?;
        let mut stated =
            |flag: u64, usual| if flags & flag == 0 { Ok(usual) } else { run.number(4) };
        if flags & 1 == 1 {
            *offset = base.saturating_add_signed((stated(1, 0)? as i32).into());
        }
        let first_kind = stated(4, kind)?;
        for nth in 0..count {
            let (duration, size) = (stated(0x100, duration)?, stated(0x200, size)?);
            let (kind, delay) = (
                stated(0x400, if nth == 0 { first_kind } else { kind })?,
                stated(0x800, 0)? as i32,
            );
            self.push(offset, size, (duration as i64, delay.into()), kind & IS_NOT_A_KEYFRAME == 0);
        }
        Ok(())
    }
}

/// The usual duration, size and flags of a track's samples in fragments.
fn defaults(movie: Fields<'_>, id: u64) -> Result<[u64; 3]> {
    for mut entry in
        movie.needed(&[b"mvex"])?.children()?.into_iter().filter(|own| own.name == *b"trex")
    {
        if entry.take(4).and_then(|_| entry.number(4))? == id {
            entry.take(4)?;
            return Ok([entry.number(4)?, entry.number(4)?, entry.number(4)?]);
        }
    }
    Err(damaged(format_args!("a fragment is of the unknown track {id}")))
}
