/* Rounds of locks, transfers and collectives that check their data, for programs that disturb them. */
#ifndef ROUNDS_H
#define ROUNDS_H

#include "check.h"

enum phase { NO_PHASE, START, LOCK, TRANSFER, COLLECTIVE, FINALIZE };
enum { WORDS = 32768, TERMS = 512 };

/* The program defines these. `midway` is called between two calls of a phase. */
static void enter(enum phase phase);
static void midway(void);
static void leave(void);

static int rank, size;
static long rounds, *tallies, landing[WORDS], sent[WORDS], returned[WORDS];
static MPI_Win allocated, created;

static void open_windows(void) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Win_allocate(2 * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &tallies,
                     &allocated);
    tallies[0] = tallies[1] = 0;
    MPI_Win_create(landing, sizeof landing, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &created);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void count_under_a_lock(void) {
    long count, one = 1;
    int owner = rounds % size;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, owner, 0, allocated);
    MPI_Get(&count, 1, MPI_LONG, owner, 0, 1, MPI_LONG, allocated);
    MPI_Win_flush(owner, allocated);
    enter(LOCK);
    count++;
    MPI_Put(&count, 1, MPI_LONG, owner, 0, 1, MPI_LONG, allocated);
    midway();
    MPI_Accumulate(&one, 1, MPI_LONG, owner, 1, 1, MPI_LONG, MPI_SUM, allocated);
    MPI_Win_flush(owner, allocated);
    leave();
    MPI_Win_unlock(owner, allocated);
}

static void put_and_get_back(void) {
    int target = (rank + 1 + rounds % (size - 1)) % size, words = WORDS >> rounds % 4 * 4;
    for (int i = 0; i < words; i++) sent[i] = (rounds * size + rank) * WORDS + i;
    MPI_Win_lock_all(0, created);
    enter(TRANSFER);
    MPI_Put(sent, words, MPI_LONG, target, 0, words, MPI_LONG, created);
    midway();
    MPI_Win_flush(target, created);
    MPI_Get(returned, words, MPI_LONG, target, 0, words, MPI_LONG, created);
    MPI_Win_flush(target, created);
    leave();
    MPI_Win_unlock_all(created);
    CHECK(!memcmp(sent, returned, words * sizeof(long)));
}

/* Collective. Returns whether any rank `wants_more`. */
static int do_round(int wants_more) {
    long terms[TERMS], sums[TERMS];
    int goes_on;
    MPI_Request request;
    count_under_a_lock();
    put_and_get_back();
    for (int i = 0; i < TERMS; i++) terms[i] = rounds + i + rank;
    enter(COLLECTIVE);
    MPI_Iallreduce(&wants_more, &goes_on, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD, &request);
    midway();
    MPI_Allreduce(terms, sums, TERMS, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    leave();
    for (int i = 0; i < TERMS; i++) CHECK(sums[i] == (rounds + i) * size + size * (size - 1) / 2);
    rounds++;
    return goes_on;
}

static void close_windows(void) {
    long owned = (rounds + size - 1 - rank) / size;
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, allocated);
    CHECK(tallies[0] == owned * size && tallies[1] == owned * size);
    MPI_Win_unlock(rank, allocated);
    MPI_Win_free(&created);
    MPI_Win_free(&allocated);
}

#endif
