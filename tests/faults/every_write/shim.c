/* Preloaded into a process, it asks before each call that changes something under one folder. See disk.py. */

#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns the error that the call is to fail with, or 0. */
typedef int Before(const char *call, const char *path, int fd, const void *data, size_t size, off_t offset);
typedef void After(void);

static char root[PATH_MAX];
static Before *before;
static After *after;
/* What the two do themselves goes straight to the disk. */
static __thread int is_asking;

void watch(const char *folder, Before *new_before, After *new_after) {
    snprintf(root, sizeof root, "%s", folder);
    before = new_before;
    after = new_after;
}

/* The path of `name` in the folder `fd` or, without a name, of `fd` itself. */
static int is_watched(int fd, const char *name, char *path) {
    if (!root[0] || is_asking) return 0;
    ssize_t length = 0;
    if (!name || name[0] != '/') {
        char link[32];
        snprintf(link, sizeof link, fd == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", fd);
        if ((length = readlink(link, path, PATH_MAX - 2)) < 0) return 0;
        if (name) path[length++] = '/';
    }
    snprintf(path + length, PATH_MAX - length, "%s", name ? name : "");
    return !strncmp(path, root, strlen(root));
}

#define ASK(call, fd, name, data, size, offset, function, ...)                \
    static __typeof__(function) *real;                                        \
    if (!real) real = dlsym(RTLD_NEXT, #function);                            \
    char whole[PATH_MAX];                                                     \
    if (!(call) || !is_watched(fd, name, whole)) return real(__VA_ARGS__);    \
    is_asking = 1;                                                            \
    int error = before(call, whole, fd, data, size, offset);                  \
    ssize_t result = error ? -1 : real(__VA_ARGS__);                          \
    if (!error) error = errno;                                                \
    after();                                                                  \
    is_asking = 0;                                                            \
    errno = error;                                                            \
    return result

#define ON_FILE(call, ...) ASK(call, fd, NULL, NULL, 0, 0, __VA_ARGS__)
#define ON_NAME(call, folder, ...) ASK(call, folder, name, NULL, 0, 0, __VA_ARGS__)

ssize_t write(int fd, const void *data, size_t size) { ASK("write", fd, NULL, data, size, -1, write, fd, data, size); }
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t at) { ASK("write", fd, NULL, data, size, at, pwrite64, fd, data, size, at); }
int ftruncate64(int fd, off64_t size) { ON_FILE("truncate", ftruncate64, fd, size); }
int fchmod(int fd, mode_t mode) { ON_FILE("chmod", fchmod, fd, mode); }
int fsync(int fd) { ON_FILE("sync", fsync, fd); }
int fdatasync(int fd) { ON_FILE("sync", fdatasync, fd); }

int mkdir(const char *name, mode_t mode) { ON_NAME("mkdir", AT_FDCWD, mkdir, name, mode); }
int mkdirat(int fd, const char *name, mode_t mode) { ON_NAME("mkdir", fd, mkdirat, fd, name, mode); }
int symlinkat(const char *to, int fd, const char *name) { ON_NAME("symlink", fd, symlinkat, to, fd, name); }
int rename(const char *old, const char *name) { ON_NAME("rename", AT_FDCWD, rename, old, name); }
int renameat(int from, const char *old, int fd, const char *name) { ON_NAME("rename", fd, renameat, from, old, fd, name); }
int rmdir(const char *name) { ON_NAME("unlink", AT_FDCWD, rmdir, name); }
int unlink(const char *name) { ON_NAME("unlink", AT_FDCWD, unlink, name); }
int unlinkat(int fd, const char *name, int flags) { ON_NAME("unlink", fd, unlinkat, fd, name, flags); }

#define CREATES ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? "create" : NULL)
#define READ_MODE                                    \
    va_list rest;                                    \
    va_start(rest, flags);                           \
    mode_t mode = CREATES ? va_arg(rest, mode_t) : 0; \
    va_end(rest)

int open64(const char *name, int flags, ...) { READ_MODE; ON_NAME(CREATES, AT_FDCWD, open64, name, flags, mode); }
int openat64(int fd, const char *name, int flags, ...) { READ_MODE; ON_NAME(CREATES, fd, openat64, fd, name, flags, mode); }
