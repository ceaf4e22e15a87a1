/* The kernels of `farside bench` in standard MPI: the twin of benches/src/ranks.
 *
 *     sweep SECONDS VALIDATE CASE...
 *
 * A CASE is a list such as kernel=locks,window=create,sync=lock. For each, rank 0 prints "@result"
 * and then its figures, or WRONG, or UNSUPPORTED and the reason. */
#ifndef SWEEP_H
#define SWEEP_H
#define _GNU_SOURCE
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define WORD MPI_UINT64_T
typedef uint64_t word;

/* ---- main.c ---- */
extern int rank, ranks;
extern bool validate;
/* Whether this rank has seen wrong data in this case. */
extern bool wrong;

/* The case's values. An axis that it lacks is no word, and the number 0. */
bool is(const char *axis, const char *value);
size_t number(const char *axis);
/* Rank 0's calls make up the result. */
void figure(double value);
void unsupported(const char *reason);

/* Zeros, from the start of a page. */
void *pages(size_t bytes);
word sum_over_ranks(word value);
static inline word pattern(size_t index) { return 0x9E3779B97F4A7C15u * (index + 1); }

/* ---- timing.c ---- */
/* How long a case is timed for. */
extern double seconds;
typedef void steps(void *state, long count);

double now(void), time_of_day(void);
int by_value(const void *a, const void *b);
/* The median of a step's seconds, on this rank alone or with all ranks in step. */
double time_alone(steps *run, void *state);
double time_together(steps *run, void *state);
/* Collective: turns this rank's rates into the whole job's. It worked for `length` seconds, or none,
 * from the time of day `began`, and ranks may begin `margin` apart. */
void add_up(double *rates, int count, double began, double length, double margin);
/* Collective: the steps a second of the whole job. This rank has `threads` states, or none. */
double rate_of_all(steps *run, void *states, size_t state_bytes, int threads, bool busy_targets);

/* ---- window.c ---- */
typedef struct {
    MPI_Win win;
    void *memory;
    MPI_Aint *bases;
} window;

/* Collective: zeros, in a window of the case's kind, if the library can make one. */
bool open_window(window *w, size_t bytes);
void close_window(window *w);
/* Collective: these bracket a rank's own loads and stores. */
void begin_local(const window *w);
void end_local(const window *w);
static inline MPI_Aint word_at(const window *w, int owner, size_t index) {
    return w->bases[owner] + (MPI_Aint)(index * sizeof(word));
}

/* ---- The kernels ---- */
void transfer(void), atomics(void), locks(void), collective(void), snapshot(void);
void hash_table(void), stencil(void), random_access(void);
#endif
