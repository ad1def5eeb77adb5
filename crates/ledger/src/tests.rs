//! Tests of a whole log in a folder.

use std::fs;

use ct_merkle::mem_backed_tree::MemoryBackedTree;
use tempfile::TempDir;

use crate::{Checkpoint, Hash, LockedFolder, Log, MerkleTree, Result, Signer};

/// An independent implementation of RFC 6962.
type ReferenceTree = MemoryBackedTree<sha2::Sha256, String>;

fn signer_with_seed(seed_byte: u8) -> Signer {
    Signer::new("test", &[seed_byte; 32]).unwrap()
}

fn open_log(folder: &TempDir, signer: &Signer) -> Result<Log> {
    let files = LockedFolder::acquire(folder.path()).unwrap();
    Log::open(Box::new(files), signer.public_key())
}

fn append_and_audit(folder: &TempDir, signer: &Signer, entries: &[&str]) -> Result<()> {
    let entries: Vec<String> = entries.iter().map(|&entry| entry.to_owned()).collect();
    let mut log = open_log(folder, signer)?;
    log.append(&entries, signer)?;
    log.audit(|_| {})
}

fn assert_proofs_match(log: &Log, reference: &ReferenceTree) {
    let head = log.head();
    let entries = log.entries_after(&Checkpoint::default()).unwrap();
    for (index, entry) in entries.enumerate() {
        let proof = log.prove(index as u64).unwrap();
        let path_bytes: Vec<u8> = proof.path.iter().flat_map(|hash| hash.0).collect();
        assert_eq!(path_bytes, reference.prove_inclusion(index).as_bytes());
        assert!(proof.proves_inclusion(&entry.unwrap(), head.size, head.root));
        assert!(!proof.proves_inclusion(b"another", head.size, head.root));
    }
}

#[test]
fn roots_and_proofs_match_another_implementation() {
    let folder = tempfile::tempdir().unwrap();
    let signer = signer_with_seed(7);
    let mut reference = ReferenceTree::new();
    let mut memory_tree = MerkleTree::default();
    let mut checkpoints = Vec::new();

    for batch_size in 1..=11 {
        let entries: Vec<String> = (0..batch_size)
            .map(|number| format!("entry {batch_size}.{number}"))
            .collect();
        for entry in &entries {
            reference.push(entry.clone());
            memory_tree.push(entry.as_bytes());
        }
        let mut log = open_log(&folder, &signer).unwrap();
        log.append(&entries, &signer).unwrap();

        let reference_root = Hash((*reference.root().as_bytes()).into());
        assert_eq!(log.head().root, reference_root);
        assert_eq!(memory_tree.root(), reference_root);
        assert_proofs_match(&log, &reference);

        checkpoints.push(log.head());
        for checkpoint in &checkpoints {
            assert!(log.extends(checkpoint).unwrap());
        }
        let wrong_checkpoint = Checkpoint {
            root: Hash([1; 32]),
            ..checkpoints[0]
        };
        assert!(!log.extends(&wrong_checkpoint).unwrap());
        log.audit(|_| {}).unwrap();
    }
}

#[test]
fn an_interrupted_append_can_be_repeated_but_not_overwritten_with_other_entries() {
    let folder = tempfile::tempdir().unwrap();
    let signer = signer_with_seed(7);
    let checkpoint_path = folder.path().join("checkpoint");
    append_and_audit(&folder, &signer, &["a"]).unwrap();

    // Putting the old checkpoint back imitates a crash just before the second append committed.
    let old_checkpoint = fs::read(&checkpoint_path).unwrap();
    append_and_audit(&folder, &signer, &["b", "c"]).unwrap();
    fs::write(&checkpoint_path, old_checkpoint).unwrap();

    let error = append_and_audit(&folder, &signer, &["x"]).unwrap_err();
    assert!(error.to_string().contains("more than its checkpoint says"));
    append_and_audit(&folder, &signer, &["b", "c", "d"]).unwrap();
}

#[test]
fn a_log_does_not_open_with_another_key() {
    let folder = tempfile::tempdir().unwrap();
    append_and_audit(&folder, &signer_with_seed(7), &["a"]).unwrap();
    assert!(open_log(&folder, &signer_with_seed(8)).is_err());
}
