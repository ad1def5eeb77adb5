//! Keeps the blocks of the batches that this process has just written, so that settling them a few
//! seconds later reads and decrypts nothing.

use foldhash::HashMap;
use parking_lot::Mutex;
use untaken_privacy::CompressedBlock;

/// Room for the few seconds that runs wait to settle, at some thousands of spans a second. A batch
/// that does not fit is read from its object.
const MAX_BYTES: usize = 8 << 20;

/// A batch's blocks, by their offsets in its object.
pub(crate) type BatchBlocks = HashMap<u64, CompressedBlock>;

#[derive(Default)]
pub(crate) struct RecentBatches {
    kept: Mutex<KeptBatches>,
}

#[derive(Default)]
struct KeptBatches {
    blocks_by_name: HashMap<String, BatchBlocks>,
    bytes: usize,
}

impl RecentBatches {
    /// The oldest batches settle first, so none of them makes room for a newer one.
    pub(crate) fn keep(&self, name: &str, blocks: BatchBlocks) {
        let bytes = size_of_blocks(&blocks);
        let mut kept = self.kept.lock();
        if !blocks.is_empty() && kept.bytes + bytes <= MAX_BYTES {
            kept.bytes += bytes;
            kept.blocks_by_name.insert(name.into(), blocks);
        }
    }

    /// Each block is given out once, so that a run which stays open holds no other run's records in
    /// memory.
    pub(super) fn take(&self, name: &str, offset: u64) -> Option<CompressedBlock> {
        let mut kept = self.kept.lock();
        let block = kept.blocks_by_name.get_mut(name)?.remove(&offset)?;
        kept.bytes -= block.size();
        Some(block)
    }

    pub(crate) fn forget(&self, name: &str) {
        let mut kept = self.kept.lock();
        if let Some(blocks) = kept.blocks_by_name.remove(name) {
            kept.bytes -= size_of_blocks(&blocks);
        }
    }
}

fn size_of_blocks(blocks: &BatchBlocks) -> usize {
    blocks.values().map(CompressedBlock::size).sum()
}

#[cfg(test)]
mod tests {
    use untaken_privacy::Plaintext;

    use super::*;

    const BLOCK_BYTES: usize = 16 << 10;

    fn blocks(count: usize) -> BatchBlocks {
        let block = CompressedBlock::compress_fast(Plaintext::new(vec![0; BLOCK_BYTES])).unwrap();
        (0..count as u64)
            .map(|offset| (offset, block.clone()))
            .collect()
    }

    #[test]
    fn a_block_is_given_out_once() {
        let recent = RecentBatches::default();
        recent.keep("batch", blocks(2));
        assert!(recent.take("batch", 1).is_some());
        assert!(recent.take("batch", 1).is_none());
        assert!(recent.take("other", 0).is_none());
    }

    #[test]
    fn a_batch_is_kept_only_while_there_is_room() {
        let recent = RecentBatches::default();
        recent.keep("full", blocks(MAX_BYTES / BLOCK_BYTES));
        recent.keep("refused", blocks(1));
        assert!(recent.take("refused", 0).is_none());

        recent.forget("full");
        recent.keep("next", blocks(1));
        assert!(recent.take("next", 0).is_some());
    }
}
