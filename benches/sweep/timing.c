/* The ways of timing steps. benches/src/ranks/timing.rs has the same, with the reasons. */
#include "sweep.h"
#include <pthread.h>
#include <time.h>
#include <unistd.h>

enum { FEWEST_BATCHES = 3, MOST_BATCHES = 11 };

double seconds;

static double read_clock(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

/* Not MPI_Wtime: a busy target must stay out of the library. */
double now(void) { return read_clock(CLOCK_MONOTONIC); }
double time_of_day(void) { return read_clock(CLOCK_REALTIME); }

int by_value(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double batch(steps *run, void *state, long count, bool together) {
    const double start = now();
    run(state, count);
    double took = now() - start;
    if (together) MPI_Bcast(&took, 1, MPI_DOUBLE, 0, WORLD);
    return took;
}

static double median_step(steps *run, void *state, bool together) {
    const double shortest = seconds / 16;
    double times[MOST_BATCHES], total = 0;
    long count = 1;
    int done = 0;
    while (batch(run, state, count, together) < shortest || batch(run, state, count, together) < shortest)
        count *= 2;
    while (done < FEWEST_BATCHES || (done < MOST_BATCHES && total < seconds))
        total += times[done++] = batch(run, state, count, together);
    qsort(times, done, sizeof *times, by_value);
    return (times[(done - 1) / 2] + times[done / 2]) / 2 / count;
}

double time_alone(steps *run, void *state) { return median_step(run, state, false); }
double time_together(steps *run, void *state) { return median_step(run, state, true); }

/* As benches/src/ranks/stretch.rs does. */
void add_up(double *rates, int count, double began, double length, double margin) {
    char host[256] = {0};
    uint32_t machine = 0;
    gethostname(host, sizeof host - 1);
    for (const char *letter = host; *letter; letter++) machine = 16777619u * (machine ^ (uint8_t)*letter);
    double mine[2] = {length > 0 ? (double)machine : -1, began}, overlaps = 0, here = 0;
    double(*all)[2] = pages(ranks * sizeof *all);
    MPI_Allgather(mine, 2, MPI_DOUBLE, all, 2, MPI_DOUBLE, WORLD);
    for (int r = 0; r < ranks; r++) {
        if (all[r][0] != mine[0]) continue;
        const double apart = (all[r][1] > began ? all[r][1] - began : began - all[r][1]) - margin;
        overlaps += apart <= 0 ? 1 : apart < length ? 1 - apart / length : 0;
        here++;
    }
    free(all);
    for (int i = 0; i < count; i++) rates[i] *= overlaps / here;
    MPI_Allreduce(MPI_IN_PLACE, rates, count, MPI_DOUBLE, MPI_SUM, WORLD);
}

typedef struct {
    steps *run;
    void *state;
    double start, rate;
    pthread_t thread;
} actor;

static void *act(void *argument) {
    actor *a = argument;
    const double from = a->start + seconds / 4, to = from + seconds, until = to + seconds / 4;
    double before = now(), timed = 0;
    long done = 0, counted = 0;
    if (before > from) before = from;
    do {
        const long count = 1 + done / 64;
        a->run(a->state, count);
        const double after = now();
        if (after > from && (before < to || !counted)) counted += count, timed += after - before;
        done += count, before = after;
    } while (before < until);
    a->rate = counted / timed;
    return NULL;
}

double rate_of_all(steps *run, void *states, size_t state_bytes, int threads, bool busy_targets) {
    actor *actors = pages(threads * sizeof *actors);
    for (int i = 0; i < threads; i++) {
        actors[i] = (actor){.run = run, .state = (char *)states + i * state_bytes};
        run(actors[i].state, 1);
    }
    MPI_Barrier(WORLD);
    const double start = now(), began = time_of_day();
    if (busy_targets)
        while (now() < start + (threads ? seconds / 8 : 2 * seconds)) {}
    for (int i = threads - 1; i >= 0; i--) {
        actors[i].start = start;
        if (i == 0) act(actors);
        else if (pthread_create(&actors[i].thread, NULL, act, actors + i) != 0) MPI_Abort(WORLD, 2);
    }
    double rate = 0;
    for (int i = 0; i < threads; i++) {
        if (i > 0) pthread_join(actors[i].thread, NULL);
        rate += actors[i].rate;
    }
    free(actors);
    add_up(&rate, 1, began, threads ? 1.5 * seconds : 0, seconds / 4);
    return rate;
}
