/* A job that pauses twice for a line of input: before its ranks have connected, and with a window
 * open. Then it checks that nobody has changed the window, and that all ranks reach one another. */
#include "windows.h"

static void pause_at(const char *stage) {
    puts(stage);
    if (rank == 0) CHECK(getchar() == '\n');
    /* The others send nothing first. */
    OK(MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD));
}

int main(void) {
    join(MPI_THREAD_SINGLE);
    pause_at("started");
    Window w = open_window(MPI_WIN_FLAVOR_ALLOCATE);
    for (int i = 0; i < INTS; i++) w.memory[i] = 1000 * rank + i;
    pause_at("exposed");
    OK(MPI_Win_fence(0, w.win));
    for (int target = 0; target < size; target++) {
        int seen[INTS];
        OK(MPI_Get(seen, INTS, MPI_INT, target, 0, INTS, MPI_INT, w.win));
        OK(MPI_Win_fence(0, w.win));
        for (int i = 0; i < INTS; i++) CHECK(seen[i] == 1000 * target + i);
    }
    close_window(&w);
    return MPI_Finalize();
}
