//! Reads the text tables in `/proc` and `/etc`.

/// Returns the whitespace-separated fields of each line. An unreadable file has no rows.
pub(super) fn read_table(path: &str) -> Vec<Vec<String>> {
    let bytes = std::fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .lines()
        .map(|line| line.split_whitespace().map(String::from).collect())
        .collect()
}

/// Returns the path in a row of `/proc/net/unix`, which is empty if the socket has no name. The
/// path comes last, and is spread over several fields if it contains spaces.
pub(super) fn unix_socket_path(row: &[String]) -> Option<String> {
    const PATH_COLUMN: usize = 7;
    Some(row.get(PATH_COLUMN..)?.join(" "))
}
