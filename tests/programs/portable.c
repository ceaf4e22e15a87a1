/* Valid under any MPI. It uses each kind of thing that the ABI fixes (handles, constants, the
 * status, a callback), then prints the first word of the library's version. */
#include "check.h"

static void multiply(void *input, void *inout, int *count, MPI_Datatype *datatype) {
    CHECK(*count == 1 && *datatype == MPI_INT);
    *(int *)inout *= *(int *)input;
}

int main(int argc, char **argv) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int rank, size, count, value, *cell, *flavor, found;
    MPI_Status status;
    MPI_Win win;
    MPI_Op op;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size == 2);
    int peer = 1 - rank;

    MPI_Sendrecv(&rank, 1, MPI_INT, peer, 7, &value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                 MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(value == peer && count == 1 && status.MPI_SOURCE == peer && status.MPI_TAG == 7);

    value = rank + 2;
    MPI_Op_create(multiply, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    CHECK(value == 6 && op == MPI_OP_NULL);

    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    CHECK(found && *flavor == MPI_WIN_FLAVOR_ALLOCATE);
    *cell = rank;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Accumulate(&value, 1, MPI_INT, peer, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(*cell == rank + 6);
    MPI_Win_free(&win);

    MPI_Get_library_version(version, &count);
    printf("%s\n", strtok(version, " \t"));
    return MPI_Finalize();
}
