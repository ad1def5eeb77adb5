/* Injects storage faults into the real server. It is loaded with LD_PRELOAD, so that it covers
 * SQLite's files as well as ours.
 *
 * It numbers each operation on a path under FAULT_FOLDER, and logs the path to the file
 * `operations` in the folder FAULT_NOTES. FAULT_KIND says what goes wrong:
 *
 *   once     Operation number FAULT_AT fails.
 *   lasting  Operation number FAULT_AT fails, and so does every later one.
 *   power    The process ends at operation number FAULT_AT.
 *   full     Each write fails for as long as the file `full` is in FAULT_NOTES.
 *   slow     Each sync takes FAULT_AT milliseconds.
 *
 * For `power` it keeps in FAULT_NOTES what a disk is sure to have. Under each inode's number is a
 * file's content, or a folder's entries, as they were when it was last synced. An entry is a line
 * of the form `INODE IS_FOLDER NAME`. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { POWER_LOSS_EXIT_CODE = 99 };
enum disk_space { NEEDS_NO_SPACE, NEEDS_SPACE };

/* Null until `set_up` has finished. */
static const char *data_folder;
static const char *notes_folder;
static const char *fault_kind = "";
static long fault_at;

static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static long operation_count;

static bool is_kind(const char *kind) {
    return strcmp(fault_kind, kind) == 0;
}

static bool is_in_data_folder(const char *path) {
    return data_folder && strncmp(path, data_folder, strlen(data_folder)) == 0;
}

static int open_note(const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", notes_folder, name);
    return syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

static void write_folder_entries(int folder, int note) {
    DIR *entries = fdopendir(folder);
    if (!entries) abort();

    struct dirent *entry;
    while ((entry = readdir(entries))) {
        if (entry->d_name[0] == '.') continue;
        struct stat status;
        int file = syscall(SYS_openat, folder, entry->d_name, O_PATH);
        if (file >= 0 && fstat(file, &status) == 0) {
            dprintf(note, "%lu %d %s\n", status.st_ino, S_ISDIR(status.st_mode), entry->d_name);
        }
    }
}

/* The files that this opens are never closed. Closing one would drop SQLite's locks on it, and
 * would let its inode's number be used again. */
static void record_as_synced(const char *path) {
    struct stat status;
    int source = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
    if (source < 0 || fstat(source, &status) != 0) abort();

    char inode[32];
    snprintf(inode, sizeof inode, "%lu", status.st_ino);
    int note = open_note(inode, O_WRONLY | O_CREAT | O_TRUNC);
    if (S_ISDIR(status.st_mode)) {
        write_folder_entries(source, note);
    } else {
        while (sendfile(note, source, NULL, 1 << 30) > 0) {}
    }
    close(note);
}

static int record_existing_file(const char *path, const struct stat *status, int type) {
    (void)status;
    (void)type;
    record_as_synced(path);
    return 0;
}

__attribute__((constructor)) static void set_up(void) {
    struct rlimit open_files;
    getrlimit(RLIMIT_NOFILE, &open_files);
    open_files.rlim_cur = open_files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &open_files);

    notes_folder = getenv("FAULT_NOTES");
    fault_kind = getenv("FAULT_KIND");
    fault_at = atol(getenv("FAULT_AT"));
    if (is_kind("power")) ftw(getenv("FAULT_FOLDER"), record_existing_file, 16);
    data_folder = getenv("FAULT_FOLDER");
}

static void log_operation(const char *path) {
    int log = open_note("operations", O_WRONLY | O_CREAT | O_APPEND);
    dprintf(log, "%s\n", path + strlen(data_folder));
    close(log);
}

static bool is_disk_full(void) {
    int flag = open_note("full", O_PATH);
    if (flag < 0) return false;
    close(flag);
    return true;
}

/* Counts an operation. If it must fail, sets errno and returns true. */
static bool inject_fault(const char *path, enum disk_space space) {
    if (!is_in_data_folder(path)) return false;

    pthread_mutex_lock(&notes_lock);
    long number = ++operation_count;
    log_operation(path);
    bool is_full = is_disk_full();
    if (is_kind("power") && number == fault_at) _exit(POWER_LOSS_EXIT_CODE);
    pthread_mutex_unlock(&notes_lock);

    if ((is_kind("once") && number == fault_at) || (is_kind("lasting") && number >= fault_at)) {
        errno = EIO;
        return true;
    }
    if (is_full && space == NEEDS_SPACE) {
        errno = ENOSPC;
        return true;
    }
    return false;
}

/* `path` must have room for PATH_MAX bytes. */
static void read_path(int file, char *path) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
}

static bool inject_file_fault(int file, enum disk_space space) {
    char path[PATH_MAX];
    read_path(file, path);
    return inject_fault(path, space);
}

/* The rest replace the C library's functions. */

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);

    if (inject_fault(path, (flags & O_EXCL) ? NEEDS_SPACE : NEEDS_NO_SPACE)) return -1;
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

/* Nothing is really synced, since no test loses real power. */
int fsync(int file) {
    char path[PATH_MAX];
    read_path(file, path);
    if (inject_fault(path, NEEDS_NO_SPACE)) return -1;

    if (is_kind("slow")) usleep(1000 * fault_at);
    if (is_kind("power") && is_in_data_folder(path)) {
        /* The link still leads to the file if that has been renamed or deleted. */
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", file);
        pthread_mutex_lock(&notes_lock);
        record_as_synced(link);
        pthread_mutex_unlock(&notes_lock);
    }
    return 0;
}

int fdatasync(int file) {
    return fsync(file);
}

ssize_t read(int file, void *buffer, size_t size) {
    if (inject_file_fault(file, NEEDS_NO_SPACE)) return -1;
    return syscall(SYS_read, file, buffer, size);
}

ssize_t pread64(int file, void *buffer, size_t size, off64_t offset) {
    if (inject_file_fault(file, NEEDS_NO_SPACE)) return -1;
    return syscall(SYS_pread64, file, buffer, size, offset);
}

ssize_t write(int file, const void *buffer, size_t size) {
    if (inject_file_fault(file, NEEDS_SPACE)) return -1;
    return syscall(SYS_write, file, buffer, size);
}

ssize_t pwrite64(int file, const void *buffer, size_t size, off64_t offset) {
    if (inject_file_fault(file, NEEDS_SPACE)) return -1;
    return syscall(SYS_pwrite64, file, buffer, size, offset);
}

int ftruncate64(int file, off64_t size) {
    if (inject_file_fault(file, NEEDS_NO_SPACE)) return -1;
    return syscall(SYS_ftruncate, file, size);
}

int mkdir(const char *path, mode_t mode) {
    if (inject_fault(path, NEEDS_NO_SPACE)) return -1;
    return syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int unlink(const char *path) {
    if (inject_fault(path, NEEDS_NO_SPACE)) return -1;
    return syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

int rename(const char *from, const char *to) {
    if (inject_fault(from, NEEDS_NO_SPACE)) return -1;
    return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
