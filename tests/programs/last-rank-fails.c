/* The last rank ends as the argument says, while the others wait for it. With `late` nothing
 * fails: a forked child exits, and then the program finalizes in an exit handler. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static int is_late;

static void finalize_late(void) {
    if (is_late) MPI_Finalize();
}

int main(int argc, char **argv) {
    int rank, size;
    atexit(finalize_late);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(argc == 2 && size > 1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(argv[1], "late")) {
        if (!fork()) exit(0);
        wait(NULL);
        is_late = 1;
        return 0;
    }
    if (rank == size - 1) {
        if (!strcmp(argv[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
        if (!strcmp(argv[1], "exit")) exit(3);
        if (!strcmp(argv[1], "orphan") && !fork()) _exit(sleep(1000));
        raise(SIGKILL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    puts("passed a barrier that a rank never reached");
    return MPI_Finalize();
}
