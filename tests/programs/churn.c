/* churn COUNT [LEAK]: makes, uses and frees so many windows, and as many of MPI's other objects. The
 * process must end up holding no more than after the first tenth. LEAK, to show that this can fail,
 * is `heap`, `descriptors`, `mappings` or `shared`. */
#include "footprint.h"
#include "windows.h"

static void use_a_window(int turn) {
    Window w = open_window(FLAVORS[turn % 3]);
    int value = turn + rank;
    if (turn % 2) {
        OK(MPI_Win_fence(0, w.win));
        OK(MPI_Put(&value, 1, MPI_INT, right, at(&w, turn % INTS), 1, MPI_INT, w.win));
        OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win));
    } else {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w.win));
        OK(MPI_Accumulate(&value, 1, MPI_INT, right, at(&w, turn % INTS), 1, MPI_INT, MPI_SUM,
                          w.win));
        OK(MPI_Win_unlock(right, w.win));
        OK(MPI_Barrier(MPI_COMM_WORLD));
    }
    OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w.win));
    for (int i = 0; i < INTS; i++) CHECK(w.memory[i] == (i == turn % INTS ? turn + left : 0));
    OK(MPI_Win_unlock(rank, w.win));
    close_window(&w);
}

static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)to)[i] += ((int *)from)[i];
}

static void use_other_objects(int turn) {
    MPI_Comm comm;
    MPI_Group group;
    MPI_Info info;
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request requests[2];
    int key, sum, sent[3] = {turn, -1, rank}, received[2];
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "key", "value"));
    OK(MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm));
    OK(MPI_Comm_group(comm, &group));
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL));
    OK(MPI_Comm_set_attr(comm, key, &sum));
    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &pair));
    OK(MPI_Type_commit(&pair));
    OK(MPI_Op_create(add, 1, &op));

    OK(MPI_Irecv(received, 2, MPI_INT, left, turn, comm, &requests[0]));
    OK(MPI_Ssend_init(sent, 1, pair, right, turn, comm, &requests[1]));
    OK(MPI_Start(&requests[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(received[0] == turn && received[1] == left);
    OK(MPI_Allreduce(&turn, &sum, 1, MPI_INT, op, comm));
    CHECK(sum == turn * size);
    /* Each has a text of its own. */
    FAILS(MPI_Send(sent, 1, MPI_INT, size + turn, 0, comm), MPI_ERR_RANK, "");

    OK(MPI_Request_free(&requests[1]));
    OK(MPI_Op_free(&op));
    OK(MPI_Type_free(&pair));
    OK(MPI_Comm_free_keyval(&key));
    OK(MPI_Group_free(&group));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Info_free(&info));
}

static void leak(const char *what) {
    MPI_Info info;
    char *memory;
    if (!strcmp(what, "heap")) OK(MPI_Info_create(&info));
    if (!strcmp(what, "descriptors")) CHECK(fopen("/dev/null", "r"));
    if (!strcmp(what, "mappings")) OK(MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory));
    if (!strcmp(what, "shared")) {
        OK(MPI_Alloc_mem(512, MPI_INFO_NULL, &memory));
        *memory = 1;
    }
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    int count = atoi(argv[1]);
    Footprint early = {0};
    use_small_pages();
    join(MPI_THREAD_SINGLE);
    for (int turn = 0; turn < count; turn++) {
        if (turn == count / 10) early = footprint();
        use_a_window(turn);
        use_other_objects(turn);
        if (argc > 2) leak(argv[2]);
    }
    check_flat(early, (Footprint){.mappings = 2, .heap = 64, .resident = 1024, .shared = 256});
    if (rank == 0) print_footprint("early", early), print_footprint("at the end", footprint());
    return MPI_Finalize();
}
