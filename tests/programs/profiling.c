/* A program that replaces MPI functions sees its own calls of them, and none of the library's. */
#include "check.h"

static int puts_seen, barriers_seen;

int MPI_Put(const void *origin, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
            int target_count, MPI_Datatype target_type, MPI_Win win) {
    puts_seen++;
    return PMPI_Put(origin, count, type, rank, displacement, target_count, target_type, win);
}

int MPI_Barrier(MPI_Comm comm) {
    barriers_seen++;
    return PMPI_Barrier(comm);
}

int main(void) {
    MPI_Win win;
    int *memory, value = 7;
    OK(MPI_Init(NULL, NULL));
    OK(MPI_Pcontrol(1, "ignored"));
    OK(MPI_Win_allocate(8, 4, MPI_INFO_NULL, MPI_COMM_SELF, &memory, &win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win));
    OK(MPI_Put_c(&value, 1, MPI_INT, 0, 1, 1, MPI_INT, win));
    OK(MPI_Win_fence(0, win));
    CHECK(memory[0] == 7 && memory[1] == 7);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Win_free(&win));
    OK(MPI_Finalize());
    CHECK(puts_seen == 1 && barriers_seen == 1);
    return 0;
}
