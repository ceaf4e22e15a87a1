/* Leaks, or has the library write past a buffer, to show that the sanitizers would notice. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

static void lose_a_pointer(void) {
    for (int i = 0; i < 10; i++) {
        char *volatile lost = malloc(100);
        lost[0] = 1;
    }
}

static void get_too_much(void) {
    char *base, *buffer = malloc(60);
    MPI_Win window;
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &window);
    MPI_Win_lock_all(0, window);
    MPI_Get(buffer, 64, MPI_BYTE, 0, 0, 64, MPI_BYTE, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(buffer);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc > 1 && !strcmp(argv[1], "leak"))
        lose_a_pointer();
    else
        get_too_much();
    return MPI_Finalize();
}
