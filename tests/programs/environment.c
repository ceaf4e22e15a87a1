/* Starting and ending, info objects, attributes, names and the conversions of handles. */
#include "check.h"

#include <pthread.h>

static int deleted[8], deletions, refusal;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    int rank;
    (void)key;
    CHECK(state == &deletions);
    OK(MPI_Comm_rank(comm, &rank));
    if (!refusal) deleted[deletions++] = (int)(intptr_t)value;
    return refusal;
}

static void infos(void) {
    MPI_Info info, copy, stale;
    char key[MPI_MAX_INFO_KEY], value[8], too_long[MPI_MAX_INFO_VAL + 2] = {0};
    int flag, n;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "first", "1"));
    OK(MPI_Info_set(info, "second", "a long value"));
    OK(MPI_Info_set(info, "first", "one"));
    OK(MPI_Info_dup(info, &copy));
    OK(MPI_Info_delete(info, "first"));
    FAILS(MPI_Info_delete(info, "first"), MPI_ERR_INFO_NOKEY, "\"first\"");
    OK(MPI_Info_get_nkeys(copy, &n));
    OK(MPI_Info_get_nthkey(copy, 0, key));
    CHECK(n == 2 && !strcmp(key, "first"));
    FAILS(MPI_Info_get_nthkey(copy, 2, key), MPI_ERR_ARG, "number 2 among 2");

    memset(value, '#', sizeof value);
    OK(MPI_Info_get(copy, "second", 6, value, &flag));
    CHECK(flag && !memcmp(value, "a long\0#", 8));
    n = 4;
    OK(MPI_Info_get_string(copy, "second", &n, value, &flag));
    CHECK(flag && n == 13 && !strcmp(value, "a l"));
    n = 0;
    OK(MPI_Info_get_string(copy, "first", &n, NULL, &flag));
    CHECK(flag && n == 4);
    OK(MPI_Info_get_valuelen(info, "first", &n, &flag));
    CHECK(!flag);

    memset(too_long, 'x', MPI_MAX_INFO_VAL + 1);
    FAILS(MPI_Info_set(info, "key", too_long), MPI_ERR_INFO_VALUE, "1025 bytes");
    FAILS(MPI_Info_set(info, too_long, "value"), MPI_ERR_INFO_KEY, "1025 bytes");
    FAILS(MPI_Info_set(info, NULL, "value"), MPI_ERR_ARG, "MPI_Info_set: key is a null pointer");
    OK(MPI_Info_get_valuelen(MPI_INFO_ENV, "maxprocs", &n, &flag));
    CHECK(flag);

    stale = info;
    OK(MPI_Info_free(&info));
    CHECK(info == MPI_INFO_NULL);
    OK(MPI_Info_create(&info));
    FAILS(MPI_Info_get_nkeys(stale, &n), MPI_ERR_INFO, "freed");
    OK(MPI_Info_free(&info));
    OK(MPI_Info_free(&copy));
}

static void bad_handles(void) {
    MPI_Info info, constant = MPI_INFO_ENV;
    uintptr_t garbage = 0;
    int n;
    OK(MPI_Info_create(&info));
    FAILS(MPI_Comm_rank(MPI_COMM_NULL, &n), MPI_ERR_COMM, "comm is MPI_COMM_NULL");
    FAILS(MPI_Comm_rank((MPI_Comm)info, &n), MPI_ERR_COMM, "not a handle of any communicator");
    FAILS(MPI_Win_sync((MPI_Win)MPI_COMM_WORLD), MPI_ERR_WIN, "0x101");
    FAILS(MPI_Comm_rank(MPI_COMM_WORLD, NULL), MPI_ERR_ARG, "rank is a null pointer");
    FAILS(MPI_Info_free(&constant), MPI_ERR_INFO, "MPI_INFO_ENV");
    for (int i = 0; i < 2000;
         i++, garbage = garbage * 6364136223846793005u + 1442695040888963407u) {
        FAILS(MPI_Info_get_nkeys((MPI_Info)garbage, &n), MPI_ERR_INFO, "MPI_Info_get_nkeys");
        FAILS(MPI_Win_flush(0, (MPI_Win)garbage), MPI_ERR_WIN, "MPI_Win_flush");
    }
    OK(MPI_Info_free(&info));
}

/* More handles than a table starts with, from several threads at once. */
static void *many_handles(void *name) {
    enum { COUNT = 5000 };
    MPI_Info infos[COUNT];
    char value[32], expected[32];
    int flag;
    OK(MPI_Is_thread_main(&flag));
    CHECK(!flag);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < COUNT; i++) {
            sprintf(value, "%p %d", name, i);
            OK(MPI_Info_create(&infos[i]));
            OK(MPI_Info_set(infos[i], "key", value));
        }
        for (int i = 0; i < COUNT; i++) {
            CHECK(MPI_Info_fromint(MPI_Info_toint(infos[i])) == infos[i]);
            sprintf(expected, "%p %d", name, i);
            OK(MPI_Info_get(MPI_Info_f2c(MPI_Info_c2f(infos[i])), "key", 31, value, &flag));
            CHECK(flag && !strcmp(value, expected));
            OK(MPI_Info_free(&infos[i]));
        }
    }
    return NULL;
}

static void aligned_memory(void) {
    MPI_Info info;
    char value[32], *blocks[2];
    OK(MPI_Info_create(&info));
    for (uintptr_t alignment = 1; alignment <= 1 << 21; alignment *= 8) {
        sprintf(value, "%lu", alignment);
        OK(MPI_Info_set(info, "mpi_minimum_memory_alignment", value));
        for (int i = 0; i < 2; i++) {
            OK(MPI_Alloc_mem(100, info, &blocks[i]));
            CHECK((uintptr_t)blocks[i] % alignment == 0);
            memset(blocks[i], i, 100);
        }
        CHECK(blocks[0][99] == 0);
        for (int i = 0; i < 2; i++) OK(MPI_Free_mem(blocks[i]));
    }
    OK(MPI_Info_set(info, "mpi_minimum_memory_alignment", "100"));
    FAILS(MPI_Alloc_mem(8, info, blocks), MPI_ERR_INFO_VALUE, "power of two");
    OK(MPI_Info_free(&info));
}

static void attributes(void) {
    int key, window_key, copy_of_key, flag, *bound;
    void *value;
    char name[MPI_MAX_OBJECT_NAME];
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &flag));
    CHECK(flag && *bound >= 32767);
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &bound, &flag));
    CHECK(!flag);
    FAILS(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL, "501");
    OK(MPI_Win_create_keyval(MPI_WIN_DUP_FN, MPI_WIN_NULL_DELETE_FN, &window_key, NULL));
    FAILS(MPI_Comm_get_attr(MPI_COMM_WORLD, window_key, &value, &flag), MPI_ERR_KEYVAL,
          "communicator");

    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, &deletions));
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &flag));
    CHECK(!flag);
    OK(MPI_Comm_set_attr(MPI_COMM_WORLD, key, (void *)1));
    OK(MPI_Attr_put(MPI_COMM_WORLD, key, (void *)2));
    CHECK(deletions == 1 && deleted[0] == 1);
    refusal = MPI_ERR_OTHER;
    CHECK(MPI_Comm_delete_attr(MPI_COMM_WORLD, key) == MPI_ERR_OTHER);
    refusal = 0;

    copy_of_key = key;
    OK(MPI_Comm_free_keyval(&key));
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, copy_of_key, &value, &flag));
    CHECK(key == MPI_KEYVAL_INVALID && flag && value == (void *)2);
    OK(MPI_Comm_delete_attr(MPI_COMM_WORLD, copy_of_key));
    FAILS(MPI_Comm_set_attr(MPI_COMM_WORLD, copy_of_key, NULL), MPI_ERR_KEYVAL, "not a key");

    for (intptr_t i = 3; i <= 4; i++) {
        OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &key, &deletions));
        OK(MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)i));
    }

    OK(MPI_Comm_get_name(MPI_COMM_WORLD, name, &flag));
    CHECK(!strcmp(name, "MPI_COMM_WORLD") && flag == 14);
    OK(MPI_Comm_set_name(MPI_COMM_WORLD, " everyone  "));
    OK(MPI_Comm_get_name(MPI_COMM_WORLD, name, &flag));
    CHECK(!strcmp(name, " everyone"));
}

int main(int argc, char **argv) {
    pthread_t threads[3];
    char names[3];
    MPI_Comm parent;
    int flag, level;
    double start = MPI_Wtime();
    OK(MPI_Initialized(&flag));
    CHECK(!flag);
    OK(MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level));
    OK(MPI_Is_thread_main(&flag));
    CHECK(level == MPI_THREAD_MULTIPLE && flag);
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    FAILS(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "already");
    CHECK(MPI_Comm_toint(MPI_COMM_WORLD) == 0x101 && MPI_Type_fromint(0x209) == MPI_INT);

    infos();
    aligned_memory();
    OK(MPI_Comm_get_parent(&parent));
    CHECK(parent == MPI_COMM_NULL);
    bad_handles();
    for (int i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, many_handles, &names[i]));
    for (int i = 0; i < 3; i++) CHECK(!pthread_join(threads[i], NULL));
    attributes();

    OK(MPI_Finalize());
    CHECK(deletions == 4 && deleted[2] == 4 && deleted[3] == 3);
    OK(MPI_Finalized(&flag));
    CHECK(flag && MPI_Wtime() > start && MPI_Wtick() > 0);
    FAILS(MPI_Comm_rank(MPI_COMM_WORLD, &flag), MPI_ERR_OTHER, "called after MPI_Finalize");
    return 0;
}
