/* growth [NAME]: what one more window, attached region, request or datatype block costs in time and
 * memory, when there are a usual number of them and ten and a hundred times as many. */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size, left, right;
static size_t peak;

static size_t heap(void) {
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

/* Each case calls it when it holds the most. */
static void note_peak(void) {
    peak = heap();
}

static void windows(int n, long *data, void *handles) {
    MPI_Win *wins = handles;
    for (int i = 0; i < n; i++) {
        long *memory;
        MPI_Win_allocate(64, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &wins[i]);
        MPI_Win_lock_all(0, wins[i]);
        MPI_Put(data, 1, MPI_LONG, right, 0, 1, MPI_LONG, wins[i]);
    }
    note_peak();
    for (int i = 0; i < n; i++) {
        MPI_Win_unlock_all(wins[i]);
        MPI_Win_free(&wins[i]);
    }
}

static void communicators(int n, long *data, void *handles) {
    MPI_Comm *comms = handles;
    for (int i = 0; i < n; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        MPI_Bcast(data, 1, MPI_LONG, 0, comms[i]);
    }
    note_peak();
    for (int i = 0; i < n; i++) MPI_Comm_free(&comms[i]);
}

static void regions(int n, long *data, void *handles) {
    (void)handles;
    MPI_Win win;
    MPI_Aint mine, theirs;
    long value = 1;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int i = 0; i < n; i++) MPI_Win_attach(win, data + 2 * i, 8);
    note_peak();
    MPI_Get_address(data, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
    for (int i = 0; i < n; i++) MPI_Put(&value, 1, MPI_LONG, right, theirs + 16 * i, 1, MPI_LONG, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < n; i++) MPI_Win_detach(win, data + 2 * i);
    MPI_Win_free(&win);
}

static void fetches(int n, long *data, void *handles) {
    MPI_Request *requests = handles;
    MPI_Win win;
    MPI_Win_create(data + n, 8L * n, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < n; i++)
        MPI_Rget(data + i, 1, MPI_LONG, right, i, 1, MPI_LONG, win, &requests[i]);
    note_peak();
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* The messages arrive in the opposite order to their receives. */
static void messages(int n, long *data, void *handles) {
    MPI_Request *requests = handles;
    for (int i = 0; i < n; i++)
        MPI_Irecv(data + i, 1, MPI_LONG, left, i, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < n; i++)
        MPI_Issend(data + n + i, 1, MPI_LONG, right, n - 1 - i, MPI_COMM_WORLD, &requests[n + i]);
    note_peak();
    MPI_Waitall(2 * n, requests, MPI_STATUSES_IGNORE);
}

static void collectives(int n, long *data, void *handles) {
    MPI_Request *requests = handles;
    for (int i = 0; i < n; i++)
        MPI_Iallreduce(data + i, data + n + i, 1, MPI_LONG, MPI_BOR, MPI_COMM_WORLD, &requests[i]);
    note_peak();
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

/* Irregular, so that no stride describes them. */
static void blocks(int n, long *data, void *handles) {
    int *starts = handles;
    MPI_Datatype type;
    MPI_Win win;
    for (int i = 0; i < n; i++) starts[i] = 3 * i + __builtin_parity(i);
    MPI_Type_create_indexed_block(n, 1, starts, MPI_LONG, &type);
    MPI_Type_commit(&type);
    note_peak();
    MPI_Win_create(data + n, 24L * n, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(data, n, MPI_LONG, right, 0, 1, type, MPI_BOR, win);
    MPI_Win_fence(0, win);
    MPI_Get(data, n, MPI_LONG, right, 0, 1, type, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    MPI_Sendrecv(data, n, MPI_LONG, right, 0, data + n, 1, type, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
}

static const struct {
    const char *name;
    void (*run)(int n, long *data, void *handles);
    int usual;
} CASES[] = {
    {"windows", windows, 100},    {"communicators", communicators, 100},
    {"regions", regions, 1000},   {"gets", fetches, 1000},
    {"messages", messages, 1000}, {"collectives", collectives, 100},
    {"blocks", blocks, 10000},
};

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (size_t c = 0; c < sizeof CASES / sizeof *CASES; c++) {
        if (argc > 1 && strcmp(argv[1], CASES[c].name)) continue;
        for (int n = CASES[c].usual; n <= 100 * CASES[c].usual; n *= 10) {
            long *data = calloc(4 * n, sizeof(long));
            void *handles = calloc(2 * n, sizeof(void *));
            size_t before = heap(), most = before;
            double best = 1e9;
            for (int round = 0; round < (n < 100 * CASES[c].usual ? 3 : 1); round++) {
                MPI_Barrier(MPI_COMM_WORLD);
                double start = MPI_Wtime();
                CASES[c].run(n, data, handles);
                double taken = MPI_Wtime() - start;
                if (taken < best) best = taken;
                if (peak > most) most = peak;
            }
            if (rank == 0)
                printf("%-13s %8d %10.3f us %8zu bytes each\n", CASES[c].name, n, 1e6 * best / n,
                       (most - before) / n);
            fflush(stdout);
            free(data), free(handles);
        }
    }
    return MPI_Finalize();
}
