/* Kinds of fault that users have reported against other MPI libraries. Run with 3 ranks or more. */
#define _POSIX_C_SOURCE 200809L
#include <dirent.h>
#include <pthread.h>
#include <stdint.h>

#include "windows.h"

#define WORLD MPI_COMM_WORLD

/* The displacement of an int of rank 0, which all ranks must ask for together. */
static MPI_Aint at_rank_0(const Window *w, int index) {
    MPI_Aint disp = at(w, index);
    OK(MPI_Bcast(&disp, 1, MPI_AINT, size - 1, WORLD));
    return disp;
}

static void only_the_targets_size_counts(void) {
    int64_t *memory, one = 1, old = -1;
    MPI_Win win;
    OK(MPI_Win_allocate(rank == 0 ? 8 : 0, 8, MPI_INFO_NULL, WORLD, &memory, &win));
    OK(MPI_Win_fence(0, win));
    if (rank != 0) OK(MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, 0, MPI_SUM, win));
    OK(MPI_Win_fence(0, win));
    CHECK(rank == 0 ? *memory == size - 1 : old >= 0 && old < size - 1);
    OK(MPI_Win_free(&win));
}

static void proc_null_queries_the_lowest_segment_with_bytes(MPI_Comm comm) {
    int last, me, unit;
    char *mine, *found, *lasts;
    MPI_Aint bytes;
    MPI_Win win;
    OK(MPI_Comm_size(comm, &last));
    OK(MPI_Comm_rank(comm, &me));
    OK(MPI_Win_allocate_shared(me == --last ? 24 : 0, 4, MPI_INFO_NULL, comm, &mine, &win));
    OK(MPI_Win_shared_query(win, last, &bytes, &unit, &lasts));
    OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &found));
    CHECK(bytes == 24 && unit == 4 && found == lasts && (me != last || found == mine));
    OK(MPI_Win_free(&win));
}

/* Containers give /dev/shm 64 MB. */
static void a_large_window_is_usable_or_refused(void) {
    const MPI_Aint bytes = rank == 0 ? 80 << 20 : 0;
    char *memory, last = 0;
    MPI_Win win;
    FAILS(MPI_Win_allocate(bytes << 30, 1, MPI_INFO_NULL, WORLD, &memory, &win), MPI_ERR_NO_MEM, "");
    OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &memory, &win));
    if (bytes) memset(memory, 7, bytes);
    OK(MPI_Win_fence(0, win));
    OK(MPI_Get(&last, 1, MPI_CHAR, 0, (80 << 20) - 1, 1, MPI_CHAR, win));
    OK(MPI_Win_fence(0, win));
    CHECK(last == 7);
    OK(MPI_Win_free(&win));
}

typedef struct {
    long descriptors, mappings, pages;
} Usage;

static Usage usage(void) {
    Usage used = {0, 0, 0};
    DIR *descriptors = opendir("/proc/self/fd");
    FILE *maps = fopen("/proc/self/maps", "r"), *statm = fopen("/proc/self/statm", "r");
    CHECK(descriptors && maps && statm && fscanf(statm, "%*d %ld", &used.pages) == 1);
    while (readdir(descriptors)) used.descriptors++;
    for (int c; (c = fgetc(maps)) != EOF;) used.mappings += c == '\n';
    CHECK(closedir(descriptors) == 0 && fclose(maps) == 0 && fclose(statm) == 0);
    return used;
}

static void freed_windows_leave_nothing(void) {
    Usage before = {0, 0, 0};
    for (int count = -200; count < 1000; count++) {
        Window w = open_window(FLAVORS[(count + 300) % 3]);
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w.win));
        OK(MPI_Put(&count, 1, MPI_INT, right, at(&w, 0), 1, MPI_INT, w.win));
        OK(MPI_Win_unlock(right, w.win));
        close_window(&w);
        if (count == 0) before = usage();
    }
    Usage after = usage();
    CHECK(after.descriptors <= before.descriptors);
    /* A sanitizer holds freed memory back. */
    if (getenv("TEST_SANITIZED")) return;
    CHECK(after.mappings <= before.mappings + 8);
    CHECK(after.pages < before.pages + 250);
}

static void a_sum_through_a_type_touches_its_elements_alone(Window *w) {
    const int values[] = {1, 2, 3, 4, 5, 6}, lengths[] = {2, 1, 3}, starts[] = {9, 1, 4};
    const int expected[INTS] = {0, 3, 0, 0, 4, 5, 6, 0, 0, 1, 2};
    MPI_Datatype scattered;
    OK(MPI_Type_indexed(3, lengths, starts, MPI_INT, &scattered));
    OK(MPI_Type_commit(&scattered));
    OK(MPI_Accumulate(values, 6, MPI_INT, right, at(w, 0), 1, scattered, MPI_SUM, w->win));
    OK(MPI_Type_free(&scattered));
    OK(MPI_Win_flush_all(w->win));
    OK(MPI_Barrier(WORLD));
    CHECK(memcmp(w->memory, expected, sizeof expected) == 0);
}

static void a_swap_of_the_last_bytes_touches_no_others(void) {
    const MPI_Datatype types[] = {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T};
    for (int index = 0, width = 1; index < 3; index++, width *= 2) {
        const unsigned char zeros[4] = {0}, ones[4] = {1, 1, 1, 1};
        _Alignas(8) unsigned char memory[16] = {0}, expected[16] = {0};
        unsigned char old[5] = {9, 9, 9, 9, 9};
        MPI_Win win;
        OK(MPI_Win_create(memory, 12, 1, MPI_INFO_NULL, WORLD, &win));
        OK(MPI_Win_fence(0, win));
        OK(MPI_Compare_and_swap(ones, zeros, old, types[index], right, 12 - width, win));
        OK(MPI_Win_fence(0, win));
        memset(expected + 12 - width, 1, width);
        CHECK(!memcmp(memory, expected, 16) && !memcmp(old, zeros, width) && old[width] == 9);
        OK(MPI_Win_free(&win));
    }
}

static void long_accumulates_and_single_ones_lose_nothing(int flavor) {
    enum { LONG = 6000, TURNS = 60 };
    static int64_t heap[LONG], ones[LONG];
    int64_t *memory = heap, old;
    MPI_Win win;
    for (int i = 0; i < LONG; i++) heap[i] = 0, ones[i] = 1;
    if (flavor == MPI_WIN_FLAVOR_CREATE) OK(MPI_Win_create(heap, sizeof heap, 8, MPI_INFO_NULL, WORLD, &win));
    else OK(MPI_Win_allocate(sizeof heap, 8, MPI_INFO_NULL, WORLD, &memory, &win));
    OK(MPI_Win_lock_all(0, win));
    for (int turn = 0; turn < TURNS; turn++) {
        OK(MPI_Accumulate(ones, LONG, MPI_INT64_T, 0, 0, LONG, MPI_INT64_T, MPI_SUM, win));
        OK(MPI_Fetch_and_op(ones, &old, MPI_INT64_T, 0, turn * (LONG / TURNS), MPI_SUM, win));
        OK(MPI_Win_flush_local(0, win));
    }
    OK(MPI_Win_unlock_all(win));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; i < LONG && rank == 0; i++) CHECK(memory[i] == size * (TURNS + (i % (LONG / TURNS) == 0)));
    OK(MPI_Win_free(&win));
}

static void a_waited_rget_has_filled_its_buffer(Window *w) {
    int buffer[INTS];
    MPI_Datatype every_other;
    MPI_Request request;
    for (int i = 0; i < INTS; i++) w->memory[i] = 100 * rank + i, buffer[i] = -1;
    OK(MPI_Barrier(WORLD));
    OK(MPI_Type_vector(INTS / 2, 1, 2, MPI_INT, &every_other));
    OK(MPI_Type_commit(&every_other));
    OK(MPI_Rget(buffer, 1, every_other, right, at(w, 1), 1, every_other, w->win, &request));
    OK(MPI_Type_free(&every_other));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int i = 0; i < INTS; i++) CHECK(buffer[i] == (i % 2 ? -1 : 100 * right + i + 1));
}

static void a_poller_starves_no_writer(Window *w) {
    enum { TURNS = 200 };
    const MPI_Aint flag = at_rank_0(w, 0);
    int one = 1, seen = 0;
    for (int turn = 0; turn < TURNS && rank != 0; turn++) {
        OK(MPI_Accumulate(&one, 1, MPI_INT, 0, flag, 1, MPI_INT, MPI_SUM, w->win));
        OK(MPI_Win_flush(0, w->win));
    }
    while (rank == 0 && seen < TURNS * (size - 1)) {
        OK(MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, flag, MPI_NO_OP, w->win));
        OK(MPI_Win_flush(0, w->win));
    }
}

enum { THREADS = 4, THREAD_TURNS = 150 };

static void *count_up(void *window) {
    const Window *w = window;
    for (int turn = 0, one = 1, old, last = -1; turn < THREAD_TURNS; turn++, last = old) {
        OK(MPI_Fetch_and_op(&one, &old, MPI_INT, right, at(w, 0), MPI_SUM, w->win));
        OK(turn % 2 ? MPI_Win_flush(right, w->win) : MPI_Win_flush_all(w->win));
        CHECK(old > last);
    }
    return NULL;
}

static void threads_share_one_epoch(Window *w) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, count_up, w) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    OK(MPI_Barrier(WORLD));
    CHECK(w->memory[0] == THREADS * THREAD_TURNS);
}

int main(void) {
    void (*const in_lock_all[])(Window *) = {a_sum_through_a_type_touches_its_elements_alone,
                                             a_waited_rget_has_filled_its_buffer,
                                             a_poller_starves_no_writer, threads_share_one_epoch};
    MPI_Comm node;
    join(MPI_THREAD_MULTIPLE);
    OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));

    only_the_targets_size_counts();
    proc_null_queries_the_lowest_segment_with_bytes(MPI_COMM_SELF);
    proc_null_queries_the_lowest_segment_with_bytes(node);
    a_large_window_is_usable_or_refused();
    a_swap_of_the_last_bytes_touches_no_others();
    long_accumulates_and_single_ones_lose_nothing(MPI_WIN_FLAVOR_ALLOCATE);
    long_accumulates_and_single_ones_lose_nothing(MPI_WIN_FLAVOR_CREATE);
    for (int test = 0; test < 4 * 3; test++) {
        Window w = open_window(FLAVORS[test % 3]);
        OK(MPI_Win_lock_all(0, w.win));
        in_lock_all[test / 3](&w);
        OK(MPI_Win_unlock_all(w.win));
        close_window(&w);
    }
    freed_windows_leave_nothing();

    OK(MPI_Comm_free(&node));
    return MPI_Finalize();
}
