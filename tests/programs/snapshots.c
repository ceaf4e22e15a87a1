/* The calls of <farside/snapshot.h>, with good arguments and bad, on any number of ranks. */
#include <farside.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include "windows.h"

#define WORLD MPI_COMM_WORLD

static int create(MPI_Comm comm, size_t bytes, const char *algorithm, farside_snapshot *snapshot) {
    MPI_Info info = MPI_INFO_NULL;
    if (algorithm) {
        OK(MPI_Info_create(&info));
        OK(MPI_Info_set(info, "algorithm", algorithm));
    }
    int code = farside_snapshot_create(comm, bytes, info, snapshot);
    if (algorithm) OK(MPI_Info_free(&info));
    return code;
}

static int holds(const char *segment, size_t bytes, int value) {
    return segment[0] == value && memcmp(segment, segment + 1, bytes - 1) == 0;
}

static void scans(size_t bytes, const char *algorithm) {
    farside_snapshot snapshot;
    MPI_Request request;
    char *mine = malloc(bytes), *all = malloc(size * bytes);
    const int chosen[] = {right, rank}, count = size > 1 ? 2 : 1;
    OK(create(WORLD, bytes, algorithm, &snapshot));
    memset(all, 1, size * bytes);
    OK(farside_snapshot_scan(snapshot, all));
    CHECK(holds(all, size * bytes, 0));
    OK(MPI_Barrier(WORLD));

    OK(farside_snapshot_update(snapshot, memset(mine, rank + 1, bytes)));
    OK(MPI_Barrier(WORLD));
    OK(farside_snapshot_iscan(snapshot, all, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int r = 0; r < size; r++) CHECK(holds(all + r * bytes, bytes, r + 1));
    OK(farside_snapshot_scan_ranks(snapshot, count, chosen, all));
    for (int i = 0; i < count; i++) CHECK(holds(all + i * bytes, bytes, chosen[i] + 1));

    OK(farside_snapshot_iscan(snapshot, all, &request));
    OK(farside_snapshot_free(&snapshot));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(snapshot == NULL && holds(all, bytes, 1));
    free(mine), free(all);
}

static void mistakes(void) {
    farside_snapshot snapshot, stale;
    MPI_Comm comm;
    const int is_last = rank == size - 1, twice[] = {0, 0}, negative = -1;
    long all[64];
    FAILS(create(WORLD, 0, NULL, &snapshot), MPI_ERR_SIZE, "not 0");
    FAILS(create(WORLD, -1, NULL, &snapshot), MPI_ERR_SIZE, "a segment has 1 to");
    FAILS(create(WORLD, 8, is_last ? "fast" : NULL, &snapshot),
          is_last ? MPI_ERR_INFO_VALUE : MPI_ERR_ARG, is_last ? "neither wait_free" : "wrong argument");
    FAILS(create(WORLD, 8, NULL, is_last ? NULL : &snapshot), MPI_ERR_ARG,
          is_last ? "snapshot is a null" : "wrong argument");
    if (size > 1) {
        FAILS(create(WORLD, 8 + is_last, NULL, &snapshot), MPI_ERR_SIZE, "8 bytes on rank 0, but 9");
        FAILS(create(WORLD, 8, is_last ? "lock_free" : NULL, &snapshot), MPI_ERR_ARG, "but lock_free");
        CHECK(snapshot == NULL);
    }

    /* Errors go to the handler of the object's communicator, even after that is freed. */
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(create(comm, sizeof(long), NULL, &snapshot));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL));
    FAILS(farside_snapshot_update(snapshot, NULL), MPI_ERR_ARG, "segment is a null");
    FAILS(farside_snapshot_scan(snapshot, NULL), MPI_ERR_ARG, "segments is a null");
    FAILS(farside_snapshot_iscan(snapshot, all, NULL), MPI_ERR_ARG, "request is a null");
    FAILS(farside_snapshot_scan_ranks(snapshot, 1, &size, all), MPI_ERR_RANK, "there is no rank");
    FAILS(farside_snapshot_scan_ranks(snapshot, 1, &negative, all), MPI_ERR_RANK, "-1");
    FAILS(farside_snapshot_scan_ranks(snapshot, 2, twice, all), MPI_ERR_RANK, "named twice");
    FAILS(farside_snapshot_scan_ranks(snapshot, -1, twice, all), MPI_ERR_COUNT, "count");
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    stale = snapshot;
    OK(farside_snapshot_free(&snapshot));
    FAILS(farside_snapshot_scan(stale, all), MPI_ERR_ARG, "no live snapshot");
    FAILS(farside_snapshot_free(&snapshot), MPI_ERR_ARG, "snapshot is NULL");
}

static void checkpoints(void) {
    farside_snapshot snapshot;
    struct rlimit usual, tight;
    char mine[100] = "unchanged";
    int found;
    OK(create(WORLD, sizeof mine, NULL, &snapshot));
    OK(farside_snapshot_restore(snapshot, "state", mine, &found));
    CHECK(!found && strcmp(mine, "unchanged") == 0);
    OK(farside_snapshot_update(snapshot, memset(mine, rank + 1, sizeof mine)));
    OK(MPI_Barrier(WORLD));
    OK(farside_snapshot_save(snapshot, "state"));
    OK(MPI_Barrier(WORLD));

    /* A write that fails half way, as on a full disk. */
    OK(farside_snapshot_update(snapshot, memset(mine, 0, sizeof mine)));
    signal(SIGXFSZ, SIG_IGN);
    CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    tight = usual, tight.rlim_cur = sizeof mine;
    CHECK(setrlimit(RLIMIT_FSIZE, &tight) == 0);
    FAILS(farside_snapshot_save(snapshot, "state"), MPI_ERR_OTHER, "File too large");
    CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    FAILS(farside_snapshot_save(snapshot, "nowhere/state"), MPI_ERR_OTHER, "No such file");

    FAILS(farside_snapshot_restore(snapshot, rank ? "state" : NULL, mine, &found), MPI_ERR_ARG,
          rank ? "rank 0 has a wrong argument" : "path is a null");
    OK(farside_snapshot_restore(snapshot, "state", mine, &found));
    CHECK(found && holds(mine, sizeof mine, rank + 1) && access("state.partial", F_OK) != 0);
    CHECK(rank != 0 || truncate("state", 99) == 0);
    FAILS(farside_snapshot_restore(snapshot, "state", mine, &found), MPI_ERR_OTHER, "truncated");
    OK(farside_snapshot_free(&snapshot));
    CHECK(rank != 0 || unlink("state") == 0);
}

static int draft;

static void release_draft(int number) {
    (void)number;
    close(draft);
}

/* A signal, such as a profiler's, does not fail a save that is waiting for its turn. */
static void interrupted_save(void) {
    farside_snapshot snapshot;
    const struct sigaction action = {.sa_handler = release_draft};
    OK(create(MPI_COMM_SELF, 1, NULL, &snapshot));
    draft = open("turns.partial", O_WRONLY | O_CREAT, 0600);
    CHECK(flock(draft, LOCK_EX) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    ualarm(30000, 0);
    OK(farside_snapshot_save(snapshot, "turns"));
    OK(farside_snapshot_free(&snapshot));
    CHECK(unlink("turns") == 0);
}

/* Scans that nobody waits for, on an object that nobody frees, end before the job does. */
static int finalize_while_scanning(void) {
    enum { BYTES = 100000, SCANS = 50 };
    farside_snapshot snapshot;
    MPI_Request request;
    char *all = memset(malloc(SCANS * size * BYTES), 1, SCANS * size * BYTES);
    OK(create(WORLD, BYTES, NULL, &snapshot));
    for (int i = 0; i < SCANS; i++) {
        OK(farside_snapshot_iscan(snapshot, all + i * size * BYTES, &request));
        OK(MPI_Request_free(&request));
    }
    int failed = MPI_Finalize() != MPI_SUCCESS || !holds(all, SCANS * size * BYTES, 0);
    free(all);
    return failed;
}

static long calls;

static int count_call(void *snapshot) {
    calls++;
    return farside_snapshot_update(snapshot, &calls);
}

/* A service may use the object that its thread is scanning or updating. */
static void from_a_service(void) {
    farside_snapshot snapshot;
    farside_service service;
    long all[64];
    OK(create(WORLD, sizeof calls, NULL, &snapshot));
    OK(farside_service_register("publisher", count_call, snapshot, &service));
    for (int i = 0; i < 300; i++) {
        OK(farside_snapshot_update(snapshot, &calls));
        OK(farside_snapshot_scan(snapshot, all));
    }
    OK(farside_services_poll());
    OK(farside_service_remove(&service));
    OK(farside_snapshot_scan(snapshot, all));
    CHECK(calls > 0 && all[rank] == calls);
    OK(farside_snapshot_free(&snapshot));
}

int main(void) {
    const size_t lengths[] = {1, 13, 100003};
    join(MPI_THREAD_SINGLE);
    for (int i = 0; i < 3; i++) scans(lengths[i], NULL), scans(lengths[i], "lock_free");
    mistakes();
    checkpoints();
    from_a_service();
    if (rank == 0) interrupted_save();
    return finalize_while_scanning();
}
