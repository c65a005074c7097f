//! The links of a group, in any of the three ways that HDF5 stores them.

use batchwell_column::{Result, error};
use hdf5_reader::{
    btree_v1::collect_btree_v1_leaves_storage,
    btree_v2::BTreeV2Record,
    local_heap::LocalHeap,
    messages::{MSG_LINK, MSG_LINK_INFO, MSG_SYMBOL_TABLE, link_info, symbol_table_msg},
};

use super::{Checked, File, header::Header};
use crate::{bytes::Bytes, containers::hdf5::catalogue::Link};

impl File {
    /// Lists a group's links, sorted by name. `hard` makes a hard link from an object's address.
    pub(super) fn links(
        &self,
        header: &Header,
        hard: &mut dyn FnMut(u64) -> Link,
    ) -> Result<Vec<(String, Link)>> {
        let mut messages: Vec<Vec<u8>> = header.all(MSG_LINK, self).collect::<Result<_>>()?;
        if let Some(info) = header.first(MSG_LINK_INFO, self)? {
            let info = self.parse("list of links", &info, link_info::parse)?;
            if self.is_defined(info.fractal_heap_address) {
                let mut heap = self.fractal_heap(info.fractal_heap_address)?;
                for record in self.records(info.btree_name_index_address)? {
                    if let BTreeV2Record::LinkNameHash { heap_id, .. } = record {
                        messages.push(heap(&heap_id)?);
                    }
                }
            }
        }
        let mut links: Vec<_> =
            messages.iter().map(|message| self.link(message, hard)).collect::<Result<_>>()?;
        if let Some(table) = header.first(MSG_SYMBOL_TABLE, self)? {
            self.symbols(&table, hard, &mut links)?;
        }
        links.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(links)
    }

    /// Parses a link message. `hdf5-reader` gives no name for a link of a kind that it does not
    /// know.
    fn link(&self, message: &[u8], hard: &mut dyn FnMut(u64) -> Link) -> Result<(String, Link)> {
        let mut message = Bytes(message);
        let flags = message.take(2)?[1];
        let optional = |bit: u8, bytes: usize| if flags & bit != 0 { bytes } else { 0 };
        let kind = message.le(optional(0x08, 1))?;
        message.take(optional(0x04, 8) + optional(0x10, 1))?;
        let name_bytes = message.count(1 << (flags & 3))?;
        let name = String::from_utf8_lossy(message.take(name_bytes)?).into();
        if kind == 0 {
            return Ok((name, hard(message.le(self.addressing.offset_bytes.into())?)));
        }
        let value_bytes = message.count(2)?;
        let mut value = Bytes(message.take(value_bytes)?);
        let link = match kind {
            1 => Link::Soft(String::from_utf8_lossy(value.0).into()),
            64 => value
                .take(1)
                .and_then(|_| Ok(Link::External { file: value.name(1)?, path: value.name(1)? }))?,
            _ => Link::Refused(error!(Format, "it is a user-defined link, of kind {kind}").into()),
        };
        Ok((name, link))
    }

    /// A function from offsets to the names in the local heap at `address`.
    pub(super) fn local_heap(&self, address: u64) -> Result<impl Fn(u64) -> Result<String>> {
        let (offsets, lengths) = self.sizes();
        let heap = LocalHeap::parse_at_storage(&self.storage, address, offsets, lengths)
            .checked("heap")?;
        let names = self.read(heap.data_segment_address, heap.data_segment_size as usize)?;
        Ok(move |at: u64| Bytes(names.get(at as usize..).unwrap_or_default()).name(1))
    }

    fn symbols(
        &self,
        message: &[u8],
        hard: &mut dyn FnMut(u64) -> Link,
        links: &mut Vec<(String, Link)>,
    ) -> Result<()> {
        const SOFT_LINK: u64 = 2;
        let (offsets, lengths) = self.sizes();
        let table = self.parse("symbol table", message, symbol_table_msg::parse)?;
        let name_at = self.local_heap(table.heap_address)?;
        let nodes = collect_btree_v1_leaves_storage(
            &self.storage,
            table.btree_address,
            offsets,
            lengths,
            None,
            &[],
            None,
        );
        let entry_bytes = usize::from(lengths + offsets) + 24;
        for (_, address) in nodes.checked("symbol table")? {
            let head = self.read(address, 8)?;
            batchwell_column::ensure!(
                head.starts_with(b"SNOD\x01"),
                Format,
                "its symbol table is damaged"
            );
            for entry in self
                .read(address + 8, Bytes(&head[6..]).count(2)? * entry_bytes)?
                .chunks(entry_bytes)
            {
                let mut entry = Bytes(entry);
                let (name, address) =
                    (name_at(entry.le(lengths.into())?)?, entry.le(offsets.into())?);
                let is_soft = entry.le(8)? & 0xffff_ffff == SOFT_LINK;
                links.push((
                    name,
                    if is_soft { Link::Soft(name_at(entry.le(4)?)?) } else { hard(address) },
                ));
            }
        }
        Ok(())
    }
}
