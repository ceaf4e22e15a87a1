/* Two ranks. Rank 1 makes no MPI call until rank 0 has locked it, moved data short and long, and
 * set its flag. With an argument, the kernel is first told to refuse copies between processes. */
#define _GNU_SOURCE
#include <errno.h>
#include <time.h>

#include "forbid.h"
#include "windows.h"

enum { LONG = 300000 };

static void work_on_a_computing_rank(int flavor) {
    static int heap[1 + LONG], sent[LONG], back[LONG];
    int *memory = heap, one = 1, old = -1;
    MPI_Aint flag = 0;
    MPI_Win win;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        OK(MPI_Win_allocate(sizeof heap, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win));
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        OK(MPI_Win_create(heap, sizeof heap, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win));
    } else {
        OK(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win));
        OK(MPI_Win_attach(win, heap, sizeof heap));
        OK(MPI_Get_address(heap, &flag));
    }
    memory[0] = 0;
    OK(MPI_Bcast(&flag, 1, MPI_AINT, 1, MPI_COMM_WORLD));

    if (rank == 1) {
        while (__atomic_load_n(memory, __ATOMIC_ACQUIRE) == 0) {}
        for (int i = 0; i < LONG; i++) CHECK(memory[1 + i] == 2 * (i + flavor));
    } else {
        const MPI_Aint data = flag + sizeof(int);
        for (int i = 0; i < LONG; i++) sent[i] = i + flavor;
        for (int count = 3; count <= LONG; count *= 10) {
            OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win));
            OK(MPI_Put(sent, count, MPI_INT, 1, data, count, MPI_INT, win));
            OK(MPI_Win_flush(1, win));
            OK(MPI_Accumulate(sent, count, MPI_INT, 1, data, count, MPI_INT, MPI_SUM, win));
            OK(MPI_Win_flush(1, win));
            OK(MPI_Get(back, count, MPI_INT, 1, data, count, MPI_INT, win));
            OK(MPI_Win_unlock(1, win));
            for (int i = 0; i < count; i++) CHECK(back[i] == 2 * sent[i]);
        }
        OK(MPI_Win_lock_all(0, win));
        OK(MPI_Fetch_and_op(&one, &old, MPI_INT, 1, flag, MPI_SUM, win));
        OK(MPI_Win_unlock_all(win));
        CHECK(old == 0);
    }
    OK(MPI_Win_free(&win));
}

/* Rank 1 sleeps and rank 0 waits for it. Neither may keep a core busy. */
static void waiting_is_no_work(void) {
    const struct timespec nap = {0, 500000000};
    const clock_t before = clock();
    if (rank == 1) CHECK(nanosleep(&nap, NULL) == 0);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK(clock() - before < CLOCKS_PER_SEC / 10);
}

int main(int argc, char **argv) {
    (void)argv;
    if (argc > 1) forbid_process_vm(EPERM);
    join(MPI_THREAD_SINGLE);
    for (int i = 0; i < 3; i++) work_on_a_computing_rank(FLAVORS[i]);
    waiting_is_no_work();
    return MPI_Finalize();
}
