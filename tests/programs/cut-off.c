/* cut-off DOING COMMAND: rank 0 runs the shell command, which cuts a link, and prints "cut". The ranks
 * are then doing what the first argument says, which needs the link or lasts for ever.
 *
 * With a number instead of DOING, rank 1 computes for so many seconds before a barrier and again
 * before it finalizes, and all ends well. It does so too after `flood`, in which rank 0 puts 40 MiB
 * to rank 1 and gets them back. */
#include <unistd.h>

#include "check.h"

static const char *doing;

static int is(const char *name) { return !strcmp(doing, name); }

static void flood(int rank) {
    enum { BYTES = 40 << 20 };
    char *memory;
    MPI_Win win;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    for (int i = 0; rank == 0 && i < BYTES; i++) memory[i] = i % 251;
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Put(memory, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < BYTES; i++) CHECK(memory[i] == (char)(i % 251));
    if (rank == 0) MPI_Get(memset(memory, 0, BYTES), BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < BYTES; i++) CHECK(memory[i] == (char)(i % 251));
    MPI_Win_free(&win);
}

int main(int argc, char **argv) {
    int rank, size;
    long *base, word = 1, old;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    CHECK(argc == 3);
    doing = argv[1];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Win_allocate(sizeof word, sizeof word, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    int next = (rank + 1) % size, seconds = rank == 1 ? atoi(doing) : 0;
    if (is("lock") && rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    if (is("flush")) MPI_Win_lock_all(0, win);
    if (is("finalize")) MPI_Win_free(&win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) CHECK(!system(argv[2]) && puts("cut") >= 0);

    if (is("flood")) flood(rank);
    if (is("receive")) MPI_Recv(&word, 1, MPI_LONG, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (is("barrier")) MPI_Barrier(MPI_COMM_WORLD);
    if (is("lock") && rank > 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&word, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
        MPI_Win_unlock(0, win);
    }
    while (is("flush")) {
        MPI_Fetch_and_op(&word, &old, MPI_LONG, next, 0, MPI_SUM, win);
        MPI_Win_flush(next, win);
    }
    while (is("nothing") || (rank == 0 && (is("lock") || is("finalize")))) pause();

    if (!is("finalize")) {
        sleep(seconds);
        MPI_Win_free(&win);
        sleep(seconds);
    }
    return MPI_Finalize();
}
