/* What this process holds, for tests that it stays flat. */
#ifndef FOOTPRINT_H
#define FOOTPRINT_H

#include "check.h"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/stat.h>

typedef struct {
    long descriptors, mappings;
    /* In KiB: what malloc has handed out, resident pages, and the pages of its largest memfd. */
    long heap, resident, shared;
} Footprint;

/* Otherwise resident memory may jump by 2 MiB at any time. */
static inline void use_small_pages(void) {
    CHECK(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
}

static inline Footprint footprint(void) {
    struct mallinfo2 heap = mallinfo2();
    Footprint held = {.heap = (heap.uordblks + heap.hblkhd) / 1024};
    char line[4096];

    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors)); held.descriptors++) {
        struct stat file;
        if (!fstatat(dirfd(descriptors), entry->d_name, &file, 0) && S_ISREG(file.st_mode) &&
            file.st_nlink == 0 && file.st_blocks / 2 > held.shared)
            held.shared = file.st_blocks / 2;
    }
    closedir(descriptors);

    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) held.mappings++;
    fclose(maps);

    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmRSS: %ld", &held.resident);
    fclose(status);
    return held;
}

static inline void print_footprint(const char *when, Footprint held) {
    printf("%s: %ld descriptors, %ld mappings, KiB: %ld of heap, %ld resident, %ld shared\n", when,
           held.descriptors, held.mappings, held.heap, held.resident, held.shared);
    fflush(stdout);
}

/* Fails if the process holds more than it did `before`, by more than `slack`. */
static inline void check_flat(Footprint before, Footprint slack) {
    Footprint now = footprint();
#define FLAT(what)                                                                                 \
    if (now.what > before.what + slack.what) {                                                     \
        print_footprint("before", before), print_footprint("after", now);                          \
        fail(__FILE__, __LINE__, #what, "more than before");                                       \
    }
    FLAT(descriptors) FLAT(mappings) FLAT(shared) FLAT(heap) FLAT(resident)
}

#endif
