//! Packs text files into a tar archive, in POSIX's `ustar` form.

const BLOCK_BYTES: usize = 512;
const MAX_PATH_BYTES: usize = 100;
const CHECKSUM_OFFSET: usize = 148;

#[derive(Debug, thiserror::Error)]
#[error("a file's path is too long for an archive")]
pub(super) struct PathTooLong;

pub(super) struct TarArchive {
    bytes: Vec<u8>,
    /// Seconds since 1970.
    modified_at: i64,
}

impl TarArchive {
    pub(super) fn new(modified_at: jiff::Timestamp) -> Self {
        Self {
            bytes: Vec::new(),
            modified_at: modified_at.as_second().max(0),
        }
    }

    pub(super) fn add_file(&mut self, path: &str, text: &str) -> Result<(), PathTooLong> {
        if path.len() > MAX_PATH_BYTES {
            return Err(PathTooLong);
        }
        let mut header = [0; BLOCK_BYTES];
        set_field(&mut header, 0, path);
        // The mode, the owner and the group.
        set_field(&mut header, 100, "0000644");
        set_field(&mut header, 108, "0000000");
        set_field(&mut header, 116, "0000000");
        set_field(&mut header, 124, &format!("{:011o}", text.len()));
        set_field(&mut header, 136, &format!("{:011o}", self.modified_at));
        // A regular file, and then the format's name and version.
        set_field(&mut header, 156, "0");
        set_field(&mut header, 257, "ustar");
        set_field(&mut header, 263, "00");

        // The checksum counts its own field as eight spaces.
        set_field(&mut header, CHECKSUM_OFFSET, "        ");
        let checksum: u32 = header.iter().copied().map(u32::from).sum();
        set_field(&mut header, CHECKSUM_OFFSET, &format!("{checksum:06o}\0"));

        self.bytes.extend(header);
        self.bytes.extend(text.as_bytes());
        let padded_length = self.bytes.len().next_multiple_of(BLOCK_BYTES);
        self.bytes.resize(padded_length, 0);
        Ok(())
    }

    /// Two empty blocks end an archive.
    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.extend([0; 2 * BLOCK_BYTES]);
        self.bytes
    }
}

fn set_field(header: &mut [u8; BLOCK_BYTES], offset: usize, text: &str) {
    header[offset..offset + text.len()].copy_from_slice(text.as_bytes());
}
