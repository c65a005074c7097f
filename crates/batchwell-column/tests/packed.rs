//! Packed strings equal plain ones, and no damage gets past loading as a panic.
#![cfg(test)]

use batchwell_column::{
    Buffer, Buffers, Result,
    packed::{Draft, Match, Packed, Pattern, Search, Segment},
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

type Rows = Vec<Option<Vec<u8>>>;

/// A width of `None` leaves the choice to the packer.
fn pack(rows: &[Option<Vec<u8>>], width: Option<u8>) -> Segment {
    let mut draft = Draft::default();
    rows.iter().for_each(|row| draft.push(row.as_deref()).unwrap());
    Segment::from_encoded(
        &width.map_or_else(|| draft.encode(), |width| draft.encode_with(width)).unwrap(),
    )
    .unwrap()
}

fn unpack(packed: &Packed, rows: &[u64]) -> Result<Rows> {
    let column = packed.take(rows, &Buffers::unpooled())?;
    let is_null = |nth: usize| column.missing.as_ref().is_some_and(|mask| mask.bytes()[nth] == 1);
    Ok(column
        .strings()?
        .iter()
        .enumerate()
        .map(|(nth, row)| (!is_null(nth)).then(|| row.into()))
        .collect())
}

fn search(packed: &Packed, how: Match, pattern: &[u8]) -> Vec<Option<bool>> {
    Search::new(packed.clone(), Pattern::new(how, pattern))
        .rows(std::slice::from_ref(&(0..packed.rows())))
        .unwrap()
}

fn check(packed: &Packed, rows: &Rows, pattern: &[u8]) {
    let backwards: Vec<u64> = (0..rows.len() as u64).rev().collect();
    assert!(unpack(packed, &backwards).unwrap().iter().eq(rows.iter().rev()));
    let expected = |test: &dyn Fn(&[u8]) -> bool| {
        rows.iter().map(|row| row.as_deref().map(test)).collect::<Vec<_>>()
    };
    assert_eq!(search(packed, Match::Equals, pattern), expected(&|row| row == pattern));
    assert_eq!(
        search(packed, Match::StartsWith, pattern),
        expected(&|row| row.starts_with(pattern))
    );
    let contains =
        |row: &[u8]| pattern.is_empty() || row.windows(pattern.len()).any(|part| part == pattern);
    assert_eq!(search(packed, Match::Contains, pattern), expected(&contains));
}

fn saved(packed: &Packed) -> Vec<u8> {
    let mut bytes = Vec::new();
    packed.write_to(&mut bytes).unwrap();
    bytes
}

fn rows() -> impl Strategy<Value = Rows> {
    let words = vec(prop::sample::select(vec!["ab", "aab", "abab", "b", "https://", "\0"]), 0..40);
    let row = prop_oneof![4 => words.prop_map(|words| words.concat().into_bytes()), 1 => vec(any::<u8>(), 0..20)];
    vec(prop::option::weighted(0.9, row), 0..150)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn rows_and_searches_equal_plain_ones(
        parts in vec((rows(), prop::option::of(9u8..=16)), 0..3),
        (row, start, len) in (any::<usize>(), 0usize..9, prop_oneof![0usize..12, Just(999)]),
    ) {
        let packed = Packed::new(parts.iter().map(|(rows, width)| pack(rows, *width)).collect(), false);
        let rows: Rows = parts.into_iter().flat_map(|(rows, _)| rows).collect();
        // A piece of a row starts and ends anywhere in its tokens.
        let source = rows.get(row % rows.len().max(1)).cloned().flatten().unwrap_or_default();
        let pattern: Vec<u8> = source.into_iter().skip(start.saturating_sub(3)).take(len).collect();
        check(&Packed::from_bytes(Buffer::copy_of(&saved(&packed))).unwrap(), &rows, &pattern);
    }
}

fn noise(seed: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes())
}

#[test]
fn every_width_with_a_full_dictionary_and_long_rows() {
    let word = |seed| format!("{:x} ", noise(noise(seed) % 40_000) >> 20);
    let mut rows: Rows = (0..150_000)
        .map(|row| Some((0..4).map(|nth| word(4 * row + nth)).collect::<String>().into()))
        .collect();
    let long: Vec<u8> = (0..250_000).map(word).collect::<String>().into();
    rows.extend([Some(long.clone()), Some((0..=255).collect()), Some(Vec::new()), None]);
    let mut last = 0;
    for width in 9..=16 {
        let packed = Packed::new(vec![pack(&rows, Some(width))], false);
        assert_eq!(packed.segments()[0].code_bits(), Some(width.into()));
        assert_ne!(std::mem::replace(&mut last, packed.bytes()), packed.bytes());
        check(&packed, &rows, &long[2_000_000..][..240 + 2 * usize::from(width) - 10]);
    }
}

#[test]
fn what_does_not_compress_stays_plain() {
    let rows: Rows = (0..20_000).map(|row| Some(noise(row).to_le_bytes().into())).collect();
    let segment = pack(&rows, None);
    assert!(segment.code_bits().is_none() && segment.bytes().len() < 20_000 * 10);
    let repetitive = vec![Some(b"the same again".to_vec()); 20_000];
    assert!(pack(&repetitive, None).bytes().len() < 20_000 * 4);
    assert_eq!(pack(&repetitive, None).bytes(), pack(&repetitive, None).bytes());
}

#[test]
fn damage_is_an_error_and_never_a_panic() {
    let rows: Rows =
        (0..200).map(|row| (row % 9 > 0).then(|| format!("row é {}", row * 37).into())).collect();
    let sound = saved(&Packed::new(vec![pack(&rows, Some(9)), pack(&rows[..70], None)], true));
    let load = |bytes: &[u8]| Packed::from_bytes(Buffer::copy_of(bytes));
    let resealed = |mut bytes: Vec<u8>| {
        let end = bytes.len().saturating_sub(8);
        bytes.splice(end.., xxhash_rust::xxh3::xxh3_64(&bytes[..end]).to_le_bytes());
        bytes
    };
    let mut passed = 0;
    for at in 0..sound.len() {
        let flipped = [1, 0x10, 0x80, 0xff]
            .map(|flip| [&sound[..at], &[sound[at] ^ flip], &sound[at + 1..]].concat());
        for damaged in flipped.into_iter().chain([sound[..at].into()]) {
            assert!(load(&damaged).is_err());
            let Ok(packed) = load(&resealed(damaged)) else { continue };
            passed += usize::from(unpack(&packed, &(0..packed.rows()).collect::<Vec<_>>()).is_ok());
            for how in [Match::Equals, Match::StartsWith, Match::Contains] {
                assert_eq!(search(&packed, how, "é 3".as_bytes()).len() as u64, packed.rows());
            }
        }
    }
    assert!(passed > 100, "some damage should get as far as being decoded");
}
