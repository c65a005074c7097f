//! Finds the tokens that cover some parts of a text. The tokenizer gives no offsets.
//!
//! The text before a boundary is encoded by itself, and the tokens that it shares with the whole
//! text lie before that boundary. No token spans a special one, so only the text since the last
//! special token is encoded again.

use std::ops::Range;

use batchwell_column::Result;

use crate::Tokenizer;

/// The offset in `text` and the place in `ids` of the text's start and of each special token.
fn anchors(tokenizer: &Tokenizer, text: &str, ids: &[u32]) -> Vec<(usize, usize)> {
    let (mut anchors, mut searched) = (vec![(0, 0)], 0);
    for (place, id) in ids.iter().enumerate() {
        let Some(token) = tokenizer.special_by_id().get(id).filter(|token| token.is_literal) else {
            continue;
        };
        // The unknown token also stands for other text, so a match is checked.
        let is_this_token = |start: &usize| {
            let mut between = Vec::new();
            let (offset, first) = anchors[anchors.len() - 1];
            let text = &text[offset..start + token.text.len()];
            tokenizer.encoder().encode(text, false, None, &mut between).is_ok()
                && between == ids[first..=place]
        };
        if let Some(start) =
            text[searched..].find(&token.text).map(|at| searched + at).filter(is_this_token)
        {
            anchors.push((start, place));
            searched = start + token.text.len();
        }
    }
    anchors
}

/// For each of `parts` of `text`, the places in its `ids` of the tokens that overlap that part.
pub(crate) fn token_ranges(
    tokenizer: &Tokenizer,
    text: &str,
    ids: &[u32],
    parts: &[Range<usize>],
) -> Result<Vec<Range<usize>>> {
    let anchors = anchors(tokenizer, text, ids);
    // The tokens that end by `offset`, and whether the next one starts before it.
    let before = |offset: usize| -> Result<(usize, bool)> {
        let (start, first) = anchors[anchors.partition_point(|anchor| anchor.0 <= offset) - 1];
        let mut own = Vec::new();
        tokenizer.encoder().encode(&text[start..offset], false, None, &mut own)?;
        let shared = own.iter().zip(&ids[first..]).take_while(|(a, b)| a == b).count();
        Ok((first + shared, shared < own.len()))
    };
    let of_part = |part: &Range<usize>| {
        let ((start, _), (end, is_spanned)) = (before(part.start)?, before(part.end)?);
        Ok(start..(end + usize::from(is_spanned)).clamp(start, ids.len()))
    };
    parts.iter().filter(|part| !part.is_empty()).map(of_part).collect()
}
