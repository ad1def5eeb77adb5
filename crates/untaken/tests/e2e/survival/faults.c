/* Loaded into the real server by LD_PRELOAD, so that SQLite's files are covered as well as ours.
 *
 * It numbers each operation on a path under FAULT_FOLDER. At the one that FAULT_AT names, FAULT_KIND says what happens:
 * `once` fails it, `lasting` fails it and all after it, and `power` ends the process. `full` fails each write for as
 * long as the file `full` is in FAULT_NOTES. `slow` makes each sync take FAULT_AT milliseconds.
 *
 * For `power` it keeps in FAULT_NOTES what a disk is sure to have: under each inode's number, a file's content or a
 * folder's names as they were when it was last synced. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *folder, *notes, *kind = "";
static long fault_at, count;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static int open_note(const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", notes, name);
    return syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

/* What is opened here stays open: closing a file drops SQLite's locks on it, and frees its inode's number. */
static void keep(const char *path) {
    struct stat about;
    char name[32];
    int source = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
    if (source < 0 || fstat(source, &about)) abort();
    snprintf(name, sizeof name, "%lu", about.st_ino);
    int note = open_note(name, O_WRONLY | O_CREAT | O_TRUNC);
    DIR *names = S_ISDIR(about.st_mode) ? fdopendir(source) : NULL;
    while (!names && sendfile(note, source, NULL, 1 << 30) > 0) {}
    for (struct dirent *it; names && (it = readdir(names));) {
        int held = it->d_name[0] == '.' ? -1 : syscall(SYS_openat, source, it->d_name, O_PATH);
        if (held >= 0 && !fstat(held, &about)) dprintf(note, "%lu %d %s\n", about.st_ino, S_ISDIR(about.st_mode), it->d_name);
    }
    close(note);
}

static int keep_found(const char *path, const struct stat *about, int type) {
    (void)about, (void)type;
    keep(path);
    return 0;
}

__attribute__((constructor)) static void begin(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    notes = getenv("FAULT_NOTES"), kind = getenv("FAULT_KIND"), fault_at = atol(getenv("FAULT_AT"));
    if (!strcmp(kind, "power")) ftw(getenv("FAULT_FOLDER"), keep_found, 16);
    folder = getenv("FAULT_FOLDER");
}

static int is_ours(const char *path) {
    return folder && !strncmp(path, folder, strlen(folder));
}

static int fails(const char *path, int takes_room) {
    if (!is_ours(path)) return 0;
    pthread_mutex_lock(&turn);
    long number = ++count;
    int log = open_note("operations", O_WRONLY | O_CREAT | O_APPEND), full = open_note("full", O_PATH);
    dprintf(log, "%s\n", path + strlen(folder));
    close(log), close(full);
    if (number == fault_at && !strcmp(kind, "power")) _exit(99);
    pthread_mutex_unlock(&turn);
    int is_failing = (number == fault_at && !strcmp(kind, "once")) || (number >= fault_at && !strcmp(kind, "lasting"));
    errno = is_failing ? EIO : ENOSPC;
    return is_failing || (takes_room && full >= 0);
}

static char *path_of(int file, char *path) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return path;
}

#define PATH_OF(file) path_of(file, (char[PATH_MAX]){0})

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return fails(path, (flags & O_EXCL) != 0) ? -1 : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int fsync(int file) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (fails(PATH_OF(file), 0)) return -1;
    if (!strcmp(kind, "slow")) usleep(1000 * fault_at);
    pthread_mutex_lock(&turn);
    if (!strcmp(kind, "power") && is_ours(PATH_OF(file))) keep(link);
    pthread_mutex_unlock(&turn);
    return 0;
}

int fdatasync(int file) { return fsync(file); }
ssize_t read(int file, void *to, size_t size) { return fails(PATH_OF(file), 0) ? -1 : syscall(SYS_read, file, to, size); }
ssize_t pread64(int file, void *to, size_t size, off64_t at) { return fails(PATH_OF(file), 0) ? -1 : syscall(SYS_pread64, file, to, size, at); }
ssize_t write(int file, const void *from, size_t size) { return fails(PATH_OF(file), 1) ? -1 : syscall(SYS_write, file, from, size); }
ssize_t pwrite64(int file, const void *from, size_t size, off64_t at) { return fails(PATH_OF(file), 1) ? -1 : syscall(SYS_pwrite64, file, from, size, at); }
int ftruncate64(int file, off64_t size) { return fails(PATH_OF(file), 0) ? -1 : syscall(SYS_ftruncate, file, size); }
int mkdir(const char *path, mode_t mode) { return fails(path, 0) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode); }
int unlink(const char *path) { return fails(path, 0) ? -1 : syscall(SYS_unlinkat, AT_FDCWD, path, 0); }
int rename(const char *from, const char *to) { return fails(from, 0) ? -1 : syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0); }
