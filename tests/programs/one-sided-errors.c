/* Each wrong one-sided call gets its class and its numbers, and changes nothing. */
#include "windows.h"

static const int ONES[2] = {1, 1};

static void outside_an_epoch(Window *w) {
    int got = -1;
    FAILS(MPI_Put(ONES, 1, MPI_INT, right, at(w, 0), 1, MPI_INT, w->win), MPI_ERR_RMA_SYNC,
          "MPI_Put");
    FAILS(MPI_Fetch_and_op(ONES, &got, MPI_INT, right, at(w, 0), MPI_SUM, w->win), MPI_ERR_RMA_SYNC,
          "");
    FAILS(MPI_Win_flush(right, w->win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_flush_all(w->win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_unlock(right, w->win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_unlock_all(w->win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_complete(w->win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_wait(w->win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_lock(77, right, 0, w->win), MPI_ERR_LOCKTYPE, "77");
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, 99, 0, w->win), MPI_ERR_RANK, "99");
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, right, MPI_MODE_NOPUT, w->win), MPI_ERR_ASSERT, "");
    FAILS(MPI_Win_fence(3, w->win), MPI_ERR_ASSERT, "0x3");
    FAILS(MPI_Win_post(MPI_GROUP_NULL, 0, w->win), MPI_ERR_GROUP, "MPI_GROUP_NULL");
    CHECK(got == -1);
}

static void bad_arguments(Window *w) {
    MPI_Win win = w->win;
    MPI_Aint first = at(w, 0);
    MPI_Datatype loose;
    int got = -1, packed[5], position = 0;
    OK(MPI_Type_vector(1, 1, 1, MPI_INT, &loose));
    FAILS(MPI_Put(ONES, 1, MPI_INT, 99, first, 1, MPI_INT, win), MPI_ERR_RANK, "99");
    FAILS(MPI_Get(&got, 1, MPI_INT, -9, first, 1, MPI_INT, win), MPI_ERR_RANK, "-9");
    FAILS(MPI_Put(ONES, -2, MPI_INT, right, first, -2, MPI_INT, win), MPI_ERR_COUNT, "-2");
    FAILS(MPI_Put_c(ONES, (MPI_Count)1 << 62, MPI_INT, right, first, (MPI_Count)1 << 62, MPI_INT,
                    win),
          MPI_ERR_COUNT, "4611686018427387904");
    FAILS(MPI_Put(NULL, 1, MPI_INT, right, first, 1, MPI_INT, win), MPI_ERR_BUFFER, "null");
    FAILS(MPI_Fetch_and_op(ONES, NULL, MPI_INT, right, first, MPI_SUM, win), MPI_ERR_BUFFER,
          "null");
    FAILS(MPI_Fetch_and_op(NULL, &got, MPI_INT, right, first, MPI_SUM, win), MPI_ERR_BUFFER,
          "null");
    FAILS(MPI_Compare_and_swap(ONES, NULL, &got, MPI_INT, right, first, win), MPI_ERR_BUFFER,
          "null");
    FAILS(MPI_Put(ONES, 1, MPI_INT, right, -4, 1, MPI_INT, win),
          w->flavor == MPI_WIN_FLAVOR_DYNAMIC ? MPI_ERR_RMA_RANGE : MPI_ERR_DISP, "-4");
    FAILS(MPI_Put(ONES, 1, MPI_DATATYPE_NULL, right, first, 1, MPI_INT, win), MPI_ERR_TYPE,
          "origin_datatype");
    FAILS(MPI_Put(ONES, 1, MPI_INT, right, first, 1, loose, win), MPI_ERR_TYPE, "MPI_Type_commit");
    CHECK(MPI_Put(ONES, 2, MPI_INT, right, first, 1, MPI_INT, win) != MPI_SUCCESS);
    FAILS(MPI_Accumulate(ONES, 1, MPI_INT, right, first, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE,
          "MPI_FLOAT");
    FAILS(MPI_Accumulate(ONES, 1, MPI_FLOAT, right, first, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP,
          "MPI_BOR");
    FAILS(MPI_Accumulate(ONES, 1, MPI_INT, right, first, 1, MPI_INT, MPI_OP_NULL, win), MPI_ERR_OP,
          "MPI_OP_NULL");
    FAILS(MPI_Compare_and_swap(ONES, ONES, &got, MPI_FLOAT, right, first, win), MPI_ERR_TYPE,
          "MPI_FLOAT");
    FAILS(MPI_Rput(ONES, 1, MPI_INT, right, first, 1, MPI_INT, win, NULL), MPI_ERR_ARG, "request");
    OK(MPI_Type_commit(&loose));
    FAILS(MPI_Fetch_and_op(ONES, &got, loose, right, first, MPI_SUM, win), MPI_ERR_TYPE,
          "predefined");
    OK(MPI_Type_free(&loose));
    OK(MPI_Type_create_resized(MPI_INT, 0, (MPI_Aint)1 << 62, &loose));
    OK(MPI_Type_commit(&loose));
    FAILS(MPI_Put(ONES, 5, loose, right, first, 5, MPI_INT, win), MPI_ERR_COUNT, "5 items");
    FAILS(MPI_Pack(ONES, 5, loose, packed, 20, &position, MPI_COMM_WORLD), MPI_ERR_COUNT,
          "5 items");
    OK(MPI_Type_free(&loose));
    FAILS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "");
    CHECK(got == -1 && win == w->win);
}

/* What only the target of a dynamic window knows may come with the flush. */
#define OUT_OF_RANGE(call, text)                                                                   \
    do {                                                                                           \
        int code = (call);                                                                         \
        if (w->flavor != MPI_WIN_FLAVOR_DYNAMIC) FAILS(code, MPI_ERR_RMA_RANGE, text);             \
        FAILS(code ? code : MPI_Win_flush(right, w->win), MPI_ERR_RMA_RANGE, "");                  \
    } while (0)

static void out_of_range(Window *w) {
    int got = -1;
    OUT_OF_RANGE(MPI_Put(ONES, 2, MPI_INT, right, at(w, INTS - 1), 2, MPI_INT, w->win), "252");
    OUT_OF_RANGE(MPI_Get(&got, 1, MPI_INT, right, at(w, INTS), 1, MPI_INT, w->win), "256");
    OUT_OF_RANGE(MPI_Fetch_and_op(ONES, &got, MPI_INT, right, at(w, INTS), MPI_SUM, w->win), "256");
    OUT_OF_RANGE(MPI_Put(ONES, 1, MPI_INT, right, (MPI_Aint)1 << 62, 1, MPI_INT, w->win), "");
    CHECK(got == -1);
}

static void bad_memory(void) {
    MPI_Win win = MPI_WIN_NULL;
    void *base;
    FAILS(MPI_Win_allocate(-8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_SIZE, "-8");
    FAILS(MPI_Win_allocate(8, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_DISP, "0");
    /* A mistake on one rank fails the others too. */
    FAILS(MPI_Win_allocate(8, 1, rank ? MPI_INFO_NULL : (MPI_Info)7, MPI_COMM_WORLD, &base, &win),
          rank ? MPI_ERR_OTHER : MPI_ERR_INFO, rank ? "rank 0" : "0x7");
    FAILS(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, rank ? &win : NULL),
          rank ? MPI_ERR_OTHER : MPI_ERR_ARG, rank ? "rank 0" : "null");
    FAILS(MPI_Win_create(NULL, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_BASE, "null");
    FAILS(MPI_Win_allocate(rank ? 8 : (MPI_Aint)1 << 50, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                           &win),
          MPI_ERR_NO_MEM, "");
    FAILS(MPI_Alloc_mem((MPI_Aint)1 << 50, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM,
          "1125899906842624");
    FAILS(MPI_Free_mem(&base), MPI_ERR_BASE, "");
    CHECK(win == MPI_WIN_NULL);
}

int main(void) {
    join(MPI_THREAD_SINGLE);
    bad_memory();
    for (int kind = 0; kind < 3; kind++) {
        Window w = open_window(FLAVORS[kind]);
        MPI_Win stale = w.win;
        int spare;
        if (w.flavor != MPI_WIN_FLAVOR_DYNAMIC)
            FAILS(MPI_Win_attach(w.win, &spare, 4), MPI_ERR_RMA_FLAVOR, "");
        outside_an_epoch(&w);
        OK(MPI_Win_lock_all(0, w.win));
        bad_arguments(&w);
        out_of_range(&w);
        OK(MPI_Put(ONES, 1, MPI_INT, right, at(&w, 1), 1, MPI_INT, w.win));
        OK(MPI_Win_unlock_all(w.win));
        OK(MPI_Barrier(MPI_COMM_WORLD));
        for (int i = 0; i < INTS; i++) CHECK(w.memory[i] == (i == 1));
        close_window(&w);
        FAILS(MPI_Put(ONES, 1, MPI_INT, right, 0, 1, MPI_INT, stale), MPI_ERR_WIN, "freed");
    }
    return MPI_Finalize();
}
