//! Checks every byte of a log against its signed checkpoint, in constant memory.

use tlog_tiles::{self as tlog, HashReader};

use crate::log::{CHECKPOINT, ENTRIES, HASHES};
use crate::{Error, Log, Result};

impl Log {
    /// Shows each entry to `visit`, up to the first that is not as it was written. The error names its line.
    pub fn audit(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let (head, hashes, path) = (self.head(), self.hashes()?, self.place().join(ENTRIES));
        let stored = |first: u64, count: usize| {
            hashes
                .read_hashes(&Vec::from_iter(
                    (tlog::stored_hash_index(0, first)..).take(count),
                ))
                .map_err(|it| self.cut_short(it))
        };
        let mut index = 0;
        for entry in self.lines(
            0..if self.files.open(ENTRIES).is_ok() {
                u64::MAX
            } else {
                head.bytes
            },
        )? {
            let (entry, line) = (entry?, index + 1);
            if index == head.size {
                return Err(Error::altered(
                    &path,
                    format!("line {line} is past the signed checkpoint"),
                ));
            }
            let found =
                tlog::stored_hashes(index, &entry, &hashes).map_err(|it| self.cut_short(it))?;
            let expected = stored(index, found.len())?;
            if found[0] != expected[0] {
                let is_there = |other: &u64| stored(*other, 1).is_ok_and(|it| it[0] == found[0]);
                let how = match (0..head.size).find(is_there) {
                    Some(other) => {
                        format!(
                            "line {line} was written as line {}: entries were removed or moved",
                            other + 1
                        )
                    }
                    None => format!("line {line} is not the entry that was written there"),
                };
                return Err(Error::altered(&path, how));
            } else if found != expected {
                return Err(Error::altered(
                    &self.place().join(HASHES),
                    format!("those of line {line} do not follow from the entries"),
                ));
            }
            visit(&entry);
            index += 1;
        }
        match head.size - index {
            0 if self.extends(&head)? => Ok(()),
            0 => Err(Error::altered(
                &self.place().join(CHECKPOINT),
                "the entries and their hashes are not those that it signed",
            )),
            _ => Err(Error::altered(
                &path,
                format!(
                    "it is cut short: line {} of {} is missing",
                    index + 1,
                    head.size
                ),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use ct_merkle::mem_backed_tree::MemoryBackedTree;

    use crate::*;

    fn held(folder: &tempfile::TempDir) -> Box<Folder> {
        Folder::hold(folder.path()).unwrap().into()
    }

    fn signer() -> Signer {
        Signer::new("test", &[7; 32]).unwrap()
    }

    #[test]
    fn roots_and_proofs_are_those_of_another_implementation() {
        let (folder, signer) = (tempfile::tempdir().unwrap(), signer());
        let (mut other, mut in_memory) = (
            MemoryBackedTree::<sha2::Sha256, String>::new(),
            Tree::default(),
        );
        let mut checkpoints = Vec::new();
        for batch in 1..=11 {
            let entries = Vec::from_iter((0..batch).map(|it| format!("entry {batch}.{it}")));
            entries
                .iter()
                .for_each(|it| (other.push(it.clone()), in_memory.push(it.as_bytes())).0);
            let mut log = Log::open(held(&folder), signer.public_key()).unwrap();
            log.append(&entries, &signer).unwrap();
            let head = log.head();
            assert_eq!(
                [head.root.0, in_memory.root().0],
                [<[u8; 32]>::from(*other.root().as_bytes()); 2]
            );
            for (entry, index) in log.entries_after(&Checkpoint::default()).unwrap().zip(0..) {
                let proof = log.prove(index).unwrap();
                assert_eq!(
                    Vec::from_iter(proof.path.iter().flat_map(|it| it.0)),
                    other.prove_inclusion(index as usize).as_bytes()
                );
                assert!(
                    proof.holds(&entry.unwrap(), head.size, head.root)
                        && !proof.holds(b"another", head.size, head.root)
                );
            }
            checkpoints.push(head);
            assert!(checkpoints.iter().all(|it| log.extends(it).unwrap()));
            assert!(
                !log.extends(&Checkpoint {
                    root: Hash([1; 32]),
                    ..checkpoints[0]
                })
                .unwrap()
            );
            log.audit(|_| {}).unwrap();
        }
    }

    #[test]
    fn an_append_that_a_crash_cut_off_is_made_again_and_no_other_tail_is_overwritten() {
        let (folder, signer) = (tempfile::tempdir().unwrap(), signer());
        let append = |entries: &[&str]| {
            let mut log = Log::open(held(&folder), signer.public_key())?;
            log.append(
                &Vec::from_iter(entries.iter().map(|&it| it.into())),
                &signer,
            )
            .and_then(|()| log.audit(|_| {}))
        };
        append(&["a"]).unwrap();
        let before = std::fs::read(folder.path().join("checkpoint")).unwrap();
        append(&["b", "c"]).unwrap();
        std::fs::write(folder.path().join("checkpoint"), before).unwrap();
        assert!(
            append(&["x"])
                .unwrap_err()
                .to_string()
                .contains("more than its checkpoint says")
        );
        append(&["b", "c", "d"]).unwrap();
        assert!(
            Log::open(
                held(&folder),
                Signer::new("test", &[8; 32]).unwrap().public_key()
            )
            .is_err()
        );
    }
}
