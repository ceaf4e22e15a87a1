/* Rates and latencies of an atomic snapshot: Farside's own, or the lock-free one in standard MPI.
 * For scans and for updates, the figures are the job's calls a second and three percentiles. */
#include "sweep.h"
#ifdef FARSIDE_MPI_H
#include <farside.h>
#endif

enum { SCAN, UPDATE, KINDS };
/* Latencies are counted in buckets of which each is a sixteenth longer than the last. */
enum { BUCKETS = 384 };
#define BUCKET_GROWTH 1.0625
/* Reading the clock must not weigh on a rate, so calls go in batches about this long. */
#define BATCH_SECONDS 20e-6

static int words;
static word version, *mine, *all, *seen, *before, *after;

#ifndef FARSIDE_MPI_H
/* A rank's window has the count of its updates, and two slots that they take turns in. */
static MPI_Win win;

static MPI_Aint slot(word count) { return 1 + count % 2 * words; }

static void create(void) {
    void *base;
    const MPI_Aint bytes = (8 * (1 + 2 * (MPI_Aint)words) + 127) / 128 * 128;
    MPI_Win_allocate(bytes, 8, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    memset(base, 0, bytes);
    MPI_Win_sync(win);
}

static void update(void) {
    word last = version - 1, found;
    MPI_Accumulate(mine, words, WORD, rank, slot(version), words, WORD, MPI_REPLACE, win);
    MPI_Win_flush(rank, win);
    MPI_Compare_and_swap(&version, &last, &found, WORD, rank, 0, win);
    MPI_Win_flush(rank, win);
}

static void fetch(word *into, int count, int from, MPI_Aint at) {
    MPI_Get_accumulate(NULL, 0, WORD, into, count, WORD, from, at, count, WORD, MPI_NO_OP, win);
}

static void collect_counts(void) {
    for (int r = 0; r < ranks; r++) fetch(after + r, 1, r, 0);
    MPI_Win_flush_all(win);
}

static void scan(void) {
    memset(before, -1, ranks * sizeof *before);
    for (collect_counts(); memcmp(before, after, ranks * sizeof *before); collect_counts()) {
        for (int r = 0; r < ranks; r++) {
            if (before[r] != after[r]) fetch(all + (size_t)r * words, words, r, slot(after[r]));
            before[r] = after[r];
        }
        MPI_Win_flush_all(win);
    }
}

static void destroy(void) {
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}
#else
static farside_snapshot object;

static void create(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "algorithm", is("algorithm", "wait_free") ? "wait_free" : "lock_free");
    farside_snapshot_create(WORLD, 8 * (size_t)words, info, &object);
    MPI_Info_free(&info);
}

static void scan(void) { farside_snapshot_scan(object, all); }
static void update(void) { farside_snapshot_update(object, mine); }
static void destroy(void) { farside_snapshot_free(&object); }
#endif

/* Makes one call, and returns its kind. A segment has its version at both ends and in the middle. */
static inline int call(unsigned update_percent) {
    static uint32_t random;
    random = random * 1664525u + 1013904223u + 2 * rank;
    if ((uint64_t)random * 100 >> 32 < update_percent) {
        mine[0] = mine[words / 2] = mine[words - 1] = seen[rank] = ++version;
        update();
        return UPDATE;
    }
    scan();
    for (int r = 0; r < ranks; r++) {
        const word *its = all + (size_t)r * words;
        wrong |= its[0] < seen[r] || its[0] != its[words / 2] || its[0] != its[words - 1];
        seen[r] = its[0];
    }
    return SCAN;
}

static void measure_rates(unsigned update_percent, double duration, double rates[KINDS]) {
    long counts[KINDS] = {0, 0}, batch = 1;
    MPI_Barrier(WORLD);
    const double began = time_of_day();
    double start = now(), end = start;
    while (end - start < duration) {
        const double begun = end;
        for (long i = 0; i < batch; i++) counts[call(update_percent)]++;
        end = now();
        batch = end - begun < BATCH_SECONDS ? 2 * batch : (batch + 1) / 2;
    }
    for (int kind = 0; kind < KINDS; kind++) rates[kind] = counts[kind] / (end - start);
    add_up(rates, KINDS, began, duration, 0);
}

static double limits[BUCKETS];

static void measure_latencies(unsigned update_percent, long counts[KINDS][BUCKETS]) {
    for (double start = now(), end = start; end - start < seconds;) {
        const double begun = now();
        const int kind = call(update_percent);
        end = now();
        int low = 0, high = BUCKETS - 1;
        while (low < high) {
            const int middle = (low + high) / 2;
            if (limits[middle] < 1e9 * (end - begun)) low = middle + 1;
            else high = middle;
        }
        counts[kind][low]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, counts, KINDS * BUCKETS, MPI_LONG, MPI_SUM, WORLD);
}

static double percentile(const long counts[BUCKETS], double share) {
    long total = 0, below = 0;
    for (int i = 0; i < BUCKETS; i++) total += counts[i];
    for (int i = 0; i < BUCKETS && total > 0; i++)
        if ((below += counts[i]) >= share * total) return limits[i];
    return 0;
}

void snapshot(void) {
    const unsigned update_percent = !is("updates", "writers") ? number("updates") : rank ? 100 : 0;
    long counts[KINDS][BUCKETS] = {{0}};
    double rates[KINDS];
    for (int i = 0; i < BUCKETS; i++) limits[i] = i ? limits[i - 1] * BUCKET_GROWTH : 4;
    words = (int)(number("size") / 8), version = 0;
    mine = pages(8 * (size_t)words), all = pages(8 * (size_t)ranks * words);
    seen = pages(8 * ranks), before = pages(8 * ranks), after = pages(8 * ranks);
    create();
    measure_rates(update_percent, seconds / 10, rates);
    measure_rates(update_percent, seconds, rates);
    measure_latencies(update_percent, counts);

    /* Once all is quiet, a scan finds every rank's last update. */
    call(0);
    MPI_Allgather(&version, 1, WORD, after, 1, WORD, WORLD);
    wrong |= memcmp(seen, after, ranks * sizeof *seen) != 0;
    destroy();
    free(mine), free(all), free(seen), free(before), free(after);
    for (int kind = 0; kind < KINDS; kind++) {
        figure(rates[kind] / 1e3);
        figure(percentile(counts[kind], 0.5));
        figure(percentile(counts[kind], 0.99));
        figure(percentile(counts[kind], 0.999));
    }
}
