/* limits WHO WHEN WHAT [NUMBER]: rank WHO, or `all`, takes on a hardship `before` or `after`
 * MPI_Init. Then every rank uses its neighbours in every way. An error ends the job. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"
#include "forbid.h"

enum { INTS = 100000, ROUNDS = 6 };

static int rank, size, sent[INTS], received[INTS], exposed[INTS];
static MPI_Aint window_bytes = INTS * sizeof(int);

static void limit(int resource, rlim_t soft, rlim_t hard) {
    CHECK(setrlimit(resource, &(struct rlimit){soft, hard}) == 0);
}

static rlim_t address_space_in_use(void) {
    unsigned long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%lu", &pages) == 1 && fclose(file) == 0);
    return pages * getpagesize();
}

static void use_up_descriptors(void) {
    while (open("/dev/null", O_RDONLY) >= 0) {}
    CHECK(errno == EMFILE);
}

/* Neighbours that differ in their protection cannot be merged. */
static void use_up_mappings(void) {
    int protection = PROT_READ;
    while (mmap(NULL, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
        protection ^= PROT_READ;
    }
}

/* So that a limit meets the library's own mappings before it meets the heap. */
static void stock_heap(void) {
    mallopt(M_TOP_PAD, 2 << 20);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    void *volatile block = malloc(200000);
    free(block);
}

static void take_on(const char *what, rlim_t number) {
    if (!strcmp(what, "descriptors")) {
        limit(RLIMIT_NOFILE, number, number);
    } else if (!strcmp(what, "soft-descriptors")) {
        limit(RLIMIT_NOFILE, number, 1024);
    } else if (!strcmp(what, "no-descriptors")) {
        limit(RLIMIT_NOFILE, 200, number);
        use_up_descriptors();
    } else if (!strcmp(what, "addresses")) {
        const rlim_t bytes = address_space_in_use() + (number << 10);
        limit(RLIMIT_AS, bytes, bytes);
    } else if (!strcmp(what, "no-heap")) {
        for (size_t bytes = 1 << 20; bytes > 0; bytes /= 2) {
            for (void *volatile block = sent; block;) block = malloc(bytes);
        }
    } else if (!strcmp(what, "data")) {
        limit(RLIMIT_DATA, number << 10, number << 10);
    } else if (!strcmp(what, "file-size")) {
        limit(RLIMIT_FSIZE, number << 10, number << 10);
    } else if (!strcmp(what, "threads")) {
        limit(RLIMIT_NPROC, number, number);
    } else if (!strcmp(what, "lock-all")) {
        limit(RLIMIT_MEMLOCK, number << 10, number << 10);
        CHECK(mlockall(MCL_FUTURE) == 0);
    } else if (!strcmp(what, "no-mappings")) {
        use_up_mappings();
    } else if (!strcmp(what, "window")) {
        window_bytes = number << 30;
    } else if (!strcmp(what, "forbid")) {
        forbid_process_vm(number);
    } else if (!strcmp(what, "no-randomness")) {
        forbid(SYS_getrandom, SYS_getrandom, EPERM);
    } else if (!strcmp(what, "undumpable")) {
        CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    } else {
        CHECK(!strcmp(what, "nothing"));
    }
}

static void check_from(int origin, const int *values) {
    for (int i = 0; i < INTS; i++) CHECK(values[i] == origin + i);
}

static void put_and_get(MPI_Win win, const int *memory) {
    const int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Win_fence(0, win);
    MPI_Put(sent, INTS, MPI_INT, right, 0, INTS, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(received, INTS, MPI_INT, right, 0, INTS, MPI_INT, win);
    MPI_Win_fence(0, win);
    check_from(left, memory);
    check_from(rank, received);
    MPI_Win_free(&win);
}

static void work(void) {
    const int left = (rank + size - 1) % size, right = (rank + 1) % size;
    int *memory;
    MPI_Win win;
    for (int i = 0; i < INTS; i++) sent[i] = rank + i;
    MPI_Sendrecv(sent, INTS, MPI_INT, right, 0, received, INTS, MPI_INT, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    check_from(left, received);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_allocate(window_bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
        for (int i = 0; i < INTS; i++) CHECK(memory[i] == 0);
        put_and_get(win, memory);
    }
    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    put_and_get(win, exposed);
}

int main(int argc, char **argv) {
    CHECK(argc >= 4 && getenv("PMI_RANK"));
    const int is_hit = !strcmp(argv[1], "all") || !strcmp(argv[1], getenv("PMI_RANK"));
    const rlim_t number = argc > 4 ? strtoull(argv[4], NULL, 10) : 0;
    stock_heap();
    if (is_hit && !strcmp(argv[2], "before")) take_on(argv[3], number);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (is_hit && !strcmp(argv[2], "after")) take_on(argv[3], number);
    /* So that the first connection comes after the hardship, and from rank 0. */
    if (!is_hit && !strcmp(argv[2], "after")) usleep(50000);
    MPI_Bcast(sent, 1, MPI_INT, 0, MPI_COMM_WORLD);
    work();
    return MPI_Finalize();
}
