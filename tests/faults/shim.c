/* Preloaded into a child of the fault sweep. It numbers every call that changes something under
 * FAULT_ROOT, records those that took effect in FAULT_TRACE, and makes call number FAULT_AT go wrong:
 * FAULT_FAILURES calls fail from there on or, if that is 0, the process is killed. A write that
 * goes wrong stores half of its bytes first.
 *
 * Syncs are only recorded. What they protect is worked out from the trace, in disk.rs. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
static const char *root;
static FILE *trace;
static long calls, fault_at, failures;

__attribute__((constructor)) static void configure(void) {
    fault_at = atol(getenv("FAULT_AT"));
    failures = atol(getenv("FAULT_FAILURES"));
    trace = fopen(getenv("FAULT_TRACE"), "a");
    setvbuf(trace, NULL, _IOFBF, 0);
    root = getenv("FAULT_ROOT");
}

/* A thread that is still at work when the process exits must not change what it cannot record. */
__attribute__((destructor)) static void stop(void) {
    pthread_mutex_lock(&one_at_a_time);
}

static int is_watched(const char *path) {
    return root && strncmp(path, root, strlen(root)) == 0;
}

static int is_watched_file(int file, char path[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return is_watched(path);
}

/* Takes the lock, and says whether this call is to go wrong. */
static int begin(const char *call, const char *path) {
    pthread_mutex_lock(&one_at_a_time);
    calls++;
    int is_fault = fault_at && calls >= fault_at && calls < fault_at + (failures ? failures : 1);
    fprintf(trace, "%s\t%s\t%s\n", is_fault ? "fault" : "call", call, path);
    return is_fault;
}

static long end(long result) {
    int cause = errno;
    fflush(trace);
    pthread_mutex_unlock(&one_at_a_time);
    errno = cause;
    return result;
}

static long go_wrong(int cause) {
    fflush(trace);
    if (!failures) raise(SIGKILL);
    errno = cause;
    return end(-1);
}

static long end_recording(long result, const char *change, const char *path, const char *detail) {
    if (result >= 0) fprintf(trace, "%s\t%s\t%s\n", change, path, detail);
    return end(result);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    if (!(flags & O_CREAT) || !is_watched(path)) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (begin("create", path)) return go_wrong(ENOSPC);
    long file = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    return end_recording(file, "create", path, flags & O_TRUNC ? "empty" : "keep");
}

int mkdir(const char *path, mode_t mode) {
    if (!is_watched(path)) return syscall(SYS_mkdirat, AT_FDCWD, path, mode);
    if (begin("mkdir", path)) return go_wrong(ENOSPC);
    return end_recording(syscall(SYS_mkdirat, AT_FDCWD, path, mode), "mkdir", path, "");
}

int rename(const char *from, const char *to) {
    if (!is_watched(from)) return renameat(AT_FDCWD, from, AT_FDCWD, to);
    if (begin("rename", to)) return go_wrong(EIO);
    return end_recording(renameat(AT_FDCWD, from, AT_FDCWD, to), "rename", from, to);
}

int unlink(const char *path) {
    if (!is_watched(path)) return unlinkat(AT_FDCWD, path, 0);
    if (begin("unlink", path)) return go_wrong(EIO);
    return end_recording(unlinkat(AT_FDCWD, path, 0), "unlink", path, "");
}

int ftruncate64(int file, off64_t length) {
    char path[PATH_MAX], detail[32];
    if (!is_watched_file(file, path)) return syscall(SYS_ftruncate, file, length);
    if (begin("truncate", path)) return go_wrong(EIO);
    snprintf(detail, sizeof detail, "%lld", (long long)length);
    return end_recording(syscall(SYS_ftruncate, file, length), "truncate", path, detail);
}

static ssize_t store(int file, const char *path, const unsigned char *bytes, size_t count, off64_t offset) {
    int is_fault = begin("write", path);
    ssize_t stored = syscall(SYS_pwrite64, file, bytes, is_fault ? count / 2 : count, offset);
    fprintf(trace, "write\t%s\t%lld ", path, (long long)offset);
    for (ssize_t index = 0; index < stored; index++) fprintf(trace, "%02x", bytes[index]);
    fputc('\n', trace);
    return is_fault ? go_wrong(ENOSPC) : end(stored);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    char path[PATH_MAX];
    if (!is_watched_file(file, path)) return syscall(SYS_pwrite64, file, bytes, count, offset);
    return store(file, path, bytes, count, offset);
}

ssize_t write(int file, const void *bytes, size_t count) {
    char path[PATH_MAX];
    if (!is_watched_file(file, path)) return syscall(SYS_write, file, bytes, count);
    ssize_t stored = store(file, path, bytes, count, lseek64(file, 0, SEEK_CUR));
    int cause = errno;
    lseek64(file, 0, SEEK_END);
    errno = cause;
    return stored;
}

int fsync(int file) {
    char path[PATH_MAX];
    if (!is_watched_file(file, path)) return syscall(SYS_fsync, file);
    if (!begin("sync", path)) return end_recording(0, "sync", path, "");
    if (failures) fprintf(trace, "failed-sync\t%s\t\n", path);
    return go_wrong(EIO);
}

int fdatasync(int file) {
    return fsync(file);
}
