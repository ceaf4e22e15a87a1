/* soak SECONDS THREADS SEED: threads mix every kind of operation at random, and check each value.
 * The process must end up holding no more than after the first third of the time.
 *
 * In each lasting window, every thread of the job owns a slot at every rank and keeps a shadow of
 * it. Word 0 of each rank is a counter that all of them share. */
#include "footprint.h"
#include "windows.h"

#include <pthread.h>
#include <stdint.h>

enum { PHASES = 9, LASTING = 4, STEPS = 64, MOST_THREADS = 16, MOST_MESSAGE = 1 << 15 };
#define WORD MPI_UINT64_T

typedef struct {
    MPI_Win win;
    uint64_t *memory;
    /* Where each rank's memory starts. Displacements count bytes. */
    MPI_Aint *starts;
    int flavor;
} Words;

typedef struct {
    int index;
    MPI_Comm comm;
    /* The threads of one index draw alike from `common` on all ranks. */
    uint64_t own, common;
    uint64_t *shadows[LASTING], *sent, *fetched;
    long operations, counted[LASTING];
} Worker;

static Words lasting[LASTING];
static int threads, slot;
static double phase_seconds;

static uint64_t draw(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* From 1 to `most`, as often of one order of magnitude as of another. */
static int draw_count(uint64_t *state, int most) {
    int ceiling = most >> draw(state) % 16;
    return 1 + draw(state) % (ceiling ? ceiling : 1);
}

static Words open_words(MPI_Comm comm, int flavor, MPI_Aint count, MPI_Info info) {
    Words w = {.flavor = flavor, .starts = calloc(size, sizeof(MPI_Aint))};
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        OK(MPI_Win_allocate(8 * count, 1, info, comm, &w.memory, &w.win));
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        w.memory = malloc(8 * count);
        OK(MPI_Win_create(w.memory, 8 * count, 1, info, comm, &w.win));
    } else {
        MPI_Aint mine;
        OK(MPI_Alloc_mem(8 * count, MPI_INFO_NULL, &w.memory));
        OK(MPI_Win_create_dynamic(info, comm, &w.win));
        OK(MPI_Win_attach(w.win, w.memory, 8 * count));
        OK(MPI_Get_address(w.memory, &mine));
        OK(MPI_Allgather(&mine, 1, MPI_AINT, w.starts, 1, MPI_AINT, comm));
    }
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, w.win));
    memset(w.memory, 0, 8 * count);
    OK(MPI_Win_unlock(rank, w.win));
    OK(MPI_Barrier(comm));
    return w;
}

static void close_words(Words *w) {
    OK(MPI_Win_free(&w->win));
    if (w->flavor == MPI_WIN_FLAVOR_CREATE) free(w->memory);
    if (w->flavor == MPI_WIN_FLAVOR_DYNAMIC) OK(MPI_Free_mem(w->memory));
    free(w->starts);
}

static MPI_Aint slot_start(const Worker *me, int which, int target) {
    return lasting[which].starts[target] + 8 * (1 + (MPI_Aint)(rank * threads + me->index) * slot);
}

static void access_a_slot(Worker *me) {
    int which = draw(&me->own) % LASTING, target = draw(&me->own) % size;
    int count = draw_count(&me->own, slot), first = draw(&me->own) % (slot - count + 1);
    /* The target's side has every word, or every second or third. */
    int stride = count > 3 && draw(&me->own) % 4 == 0 ? 2 + draw(&me->own) % 2 : 1;
    count /= stride;
    MPI_Win win = lasting[which].win;
    MPI_Aint disp = slot_start(me, which, target) + 8 * first;
    uint64_t *shadow = me->shadows[which] + target * slot + first;
    uint64_t *sent = me->sent, *fetched = me->fetched, one = 1;
    for (int i = 0; i < count; i++) sent[i] = draw(&me->own);

    MPI_Datatype type;
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_Type_vector(count, 1, stride, WORD, &type));
    OK(MPI_Type_commit(&type));
    enum { KEEP, REPLACE, ADD } effect = KEEP;
    int fetches = 1;
    switch (draw(&me->own) % 9) {
    case 0:
        OK(MPI_Put(sent, count, WORD, target, disp, 1, type, win));
        effect = REPLACE, fetches = 0;
        break;
    case 1:
        OK(MPI_Rput(sent, count, WORD, target, disp, 1, type, win, &request));
        effect = REPLACE, fetches = 0;
        break;
    case 2:
        if (count > 100) count = 100;
        for (int i = 0; i < count; i++)
            OK(MPI_Put(sent + i, 1, WORD, target, disp + 8 * i * stride, 1, WORD, win));
        effect = REPLACE, fetches = 0;
        break;
    case 3: OK(MPI_Get(fetched, count, WORD, target, disp, 1, type, win)); break;
    case 4: OK(MPI_Rget(fetched, count, WORD, target, disp, 1, type, win, &request)); break;
    case 5:
        OK(MPI_Accumulate(sent, count, WORD, target, disp, 1, type, MPI_SUM, win));
        effect = ADD, fetches = 0;
        break;
    case 6:
        OK(MPI_Get_accumulate(sent, count, WORD, fetched, count, WORD, target, disp, 1, type,
                              MPI_SUM, win));
        effect = ADD;
        break;
    case 7:
        OK(MPI_Compare_and_swap(sent, shadow, fetched, WORD, target, disp, win));
        effect = REPLACE, count = 1;
        break;
    default:
        OK(MPI_Fetch_and_op(&one, fetched, WORD, target, lasting[which].starts[target], MPI_SUM,
                            win));
        me->counted[which]++, count = 0;
    }
    OK(MPI_Type_free(&type));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(draw(&me->own) % 8 ? MPI_Win_flush(target, win) : MPI_Win_flush_all(win));

    for (int i = 0; i < count; i++) {
        uint64_t *word = shadow + i * stride;
        CHECK(!fetches || fetched[i] == *word);
        if (effect != KEEP) *word = sent[i] + (effect == ADD ? *word : 0);
    }
    me->operations++;
}

/* A window of any kind, with an epoch of each kind. */
static void use_a_brief_window(Worker *me) {
    Words w = open_words(me->comm, FLAVORS[draw(&me->common) % 3], draw_count(&me->common, 1 << 15),
                         MPI_INFO_NULL);
    uint64_t value = 100 + rank;
    OK(MPI_Win_fence(0, w.win));
    OK(MPI_Put(&value, 1, WORD, right, w.starts[right], 1, WORD, w.win));
    OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win));
    CHECK(w.memory[0] == 100u + left);

    MPI_Group all, origin, target;
    OK(MPI_Comm_group(me->comm, &all));
    OK(MPI_Group_incl(all, 1, &left, &origin));
    OK(MPI_Group_incl(all, 1, &right, &target));
    OK(MPI_Win_post(origin, 0, w.win));
    OK(MPI_Win_start(target, 0, w.win));
    OK(MPI_Accumulate(&value, 1, WORD, right, w.starts[right], 1, WORD, MPI_BXOR, w.win));
    OK(MPI_Win_complete(w.win));
    OK(MPI_Win_wait(w.win));
    CHECK(w.memory[0] == 0);
    OK(MPI_Group_free(&all));
    OK(MPI_Group_free(&origin));
    OK(MPI_Group_free(&target));
    OK(MPI_Barrier(me->comm));

    int home = draw(&me->common) % size;
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, home, 0, w.win));
    OK(MPI_Get(&value, 1, WORD, home, w.starts[home], 1, WORD, w.win));
    OK(MPI_Win_flush(home, w.win));
    value++;
    OK(MPI_Put(&value, 1, WORD, home, w.starts[home], 1, WORD, w.win));
    OK(MPI_Win_unlock(home, w.win));
    OK(MPI_Barrier(me->comm));
    OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w.win));
    CHECK(w.memory[0] == (rank == home ? (uint64_t)size : 0));
    OK(MPI_Win_unlock(rank, w.win));
    close_words(&w);
}

static void exchange_messages(Worker *me) {
    int count = draw_count(&me->common, MOST_MESSAGE), shift = draw(&me->common) % size;
    int to = (rank + shift) % size, from = (rank + size - shift) % size;
    uint64_t salt = draw(&me->common);
    MPI_Comm comm;
    OK(MPI_Comm_split(me->comm, 0, rank, &comm));
    for (int i = 0; i < count; i++) me->sent[i] = salt * (i + 1) + rank;
    OK(MPI_Sendrecv(me->sent, count, WORD, to, salt % 1000, me->fetched, count, WORD,
                    MPI_ANY_SOURCE, salt % 1000, comm, MPI_STATUS_IGNORE));
    for (int i = 0; i < count; i++) CHECK(me->fetched[i] == salt * (i + 1) + from);
    OK(MPI_Allreduce(me->sent, me->fetched, count, WORD, MPI_SUM, comm));
    for (int i = 0; i < count; i++)
        CHECK(me->fetched[i] == salt * (i + 1) * size + size * (size - 1) / 2);
    OK(MPI_Comm_free(&comm));
}

static void *work(void *worker) {
    Worker *me = worker;
    double end = MPI_Wtime() + phase_seconds;
    for (int goes_on = 1; goes_on;) {
        for (int step = 0; step < STEPS; step++) access_a_slot(me);
        use_a_brief_window(me);
        exchange_messages(me);
        goes_on = MPI_Wtime() < end;
        OK(MPI_Bcast(&goes_on, 1, MPI_INT, 0, me->comm));
    }
    return NULL;
}

/* No operation has touched a word that was not its own, and no count was lost. */
static void audit(Worker *workers) {
    for (int which = 0; which < LASTING; which++) {
        MPI_Win win = lasting[which].win;
        long lost = 0;
        for (Worker *me = workers; me < workers + threads; me++) {
            lost += me->counted[which];
            for (int target = 0; target < size; target++) {
                OK(MPI_Get(me->fetched, slot, WORD, target, slot_start(me, which, target), slot,
                           WORD, win));
                OK(MPI_Win_flush(target, win));
                CHECK(!memcmp(me->fetched, me->shadows[which] + target * slot, 8 * slot));
            }
        }
        OK(MPI_Barrier(MPI_COMM_WORLD));
        OK(MPI_Win_sync(win));
        lost -= lasting[which].memory[0];
        OK(MPI_Allreduce(MPI_IN_PLACE, &lost, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD));
        CHECK(lost == 0);
    }
}

static uint64_t *zeroed_words(size_t count) {
    /* Unlike calloc's, these pages are resident from the start. */
    uint64_t *words = malloc(8 * count);
    explicit_bzero(words, 8 * count);
    return words;
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    phase_seconds = atof(argv[1]) / PHASES, threads = atoi(argv[2]);
    CHECK(0 < threads && threads <= MOST_THREADS);
    uint64_t seed = strtoull(argv[3], NULL, 0);
    use_small_pages();
    join(MPI_THREAD_MULTIPLE);
    slot = (1 << 17) / (size * threads);
    if (slot > MOST_MESSAGE) slot = MOST_MESSAGE;

    MPI_Info words;
    OK(MPI_Info_create(&words));
    OK(MPI_Info_set(words, "farside_words", "true"));
    for (int which = 0; which < LASTING; which++) {
        lasting[which] = open_words(MPI_COMM_WORLD, FLAVORS[which % 3], 1 + size * threads * slot,
                                    which == 3 ? words : MPI_INFO_NULL);
        OK(MPI_Win_lock_all(0, lasting[which].win));
    }
    OK(MPI_Info_free(&words));

    Worker workers[MOST_THREADS];
    for (int index = 0; index < threads; index++) {
        Worker *me = &workers[index];
        *me = (Worker){.index = index, .common = draw(&seed), .own = draw(&seed) * (2 * rank + 1)};
        OK(MPI_Comm_dup(MPI_COMM_WORLD, &me->comm));
        me->sent = zeroed_words(MOST_MESSAGE), me->fetched = zeroed_words(MOST_MESSAGE);
        for (int which = 0; which < LASTING; which++) me->shadows[which] = zeroed_words(size * slot);
    }

    Footprint early = {0};
    for (int phase = 1; phase <= PHASES; phase++) {
        pthread_t running[MOST_THREADS];
        for (int i = 0; i < threads; i++) CHECK(!pthread_create(&running[i], NULL, work, &workers[i]));
        for (int i = 0; i < threads; i++) CHECK(!pthread_join(running[i], NULL));
        audit(workers);
        if (phase == PHASES / 3) early = footprint();
    }
    check_flat(early, (Footprint){.mappings = 32, .heap = 2048, .resident = 16384, .shared = 4096});
    if (rank == 0) print_footprint("early", early), print_footprint("at the end", footprint());

    long operations = 0;
    for (Worker *me = workers; me < workers + threads; me++) {
        operations += me->operations;
        OK(MPI_Comm_free(&me->comm));
        free(me->sent), free(me->fetched);
        for (int which = 0; which < LASTING; which++) free(me->shadows[which]);
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, &operations, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD));
    if (rank == 0) printf("%ld checked accesses in %ld rounds\n", operations, operations / STEPS / size);
    for (int which = 0; which < LASTING; which++) {
        OK(MPI_Win_unlock_all(lasting[which].win));
        close_words(&lasting[which]);
    }
    return MPI_Finalize();
}
